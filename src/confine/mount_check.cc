#include "confine/mount_check.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "base/error.h"
#include "base/path.h"
#include "sys/resolve.h"

namespace cordon::confine {
namespace {

// Added by Docker, Podman, systemd-nspawn, gVisor or the kubelet.
constexpr auto kEnginesOwn = std::to_array<std::string_view>(
    {"/dev", "/dev/pts", "/dev/shm", "/dev/mqueue", "/dev/null", "/dev/zero", "/dev/full",
     "/dev/random", "/dev/urandom", "/dev/tty", "/dev/termination-log", "/etc/hostname",
     "/etc/hosts", "/etc/resolv.conf", "/etc/localtime", "/run/.containerenv"});

// The mounts that no other mount covers. A mount on top of the root covers nothing, as path lookup
// starts beneath it.
std::vector<const MountedFilesystem*> find_reachable(std::span<const MountedFilesystem> table) {
  std::map<uint64_t, const MountedFilesystem*> by_id;
  std::set<std::pair<uint64_t, std::string_view>> places;
  for (const MountedFilesystem& each : table) {
    by_id[each.id] = &each;
    if (each.parent != each.id) places.emplace(each.parent, each.point);
  }
  const auto is_reachable = [&](const MountedFilesystem* mount) {
    if (mount->point != "/" && places.contains({mount->id, mount->point})) return false;
    for (size_t depth = 0; depth < table.size() && by_id.contains(mount->parent); ++depth) {
      for (auto above = parent_of(mount->point); above.size() > 1; above = parent_of(above)) {
        if (places.contains({mount->parent, above})) return false;
      }
      if (mount->parent == mount->id) break;
      mount = by_id.at(mount->parent);
    }
    return true;
  };
  std::vector<const MountedFilesystem*> reachable;
  for (const MountedFilesystem& each : table) {
    if (is_reachable(&each)) reachable.push_back(&each);
  }
  return reachable;
}

// Engines name an anonymous volume with 64 random hexadecimal digits.
bool is_image_volume(std::string_view source) {
  if (base_name(source) == "_data") source = parent_of(source);
  const std::string_view name = base_name(source);
  return name.size() == 64 && name.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace

void expect_inherited(protocol::ExpectedMounts& expected, const std::string& target,
                      const std::string& source, bool is_writable,
                      std::span<const MountedFilesystem> hosts) {
  for (const MountedFilesystem& each : hosts) {
    if (each.point == source || !is_within(each.point, source)) continue;
    // An engine cannot be told to restrict a submount that the caller cannot reach, but then
    // neither can the workload reach it.
    const bool is_out_of_reach = !try_stat(kCurrentDirectory, each.point);
    expected.list.push_back(
        {join(target, relative_to(each.point, source)), is_writable || is_out_of_reach, false});
  }
}

void expect_engines_own(protocol::ExpectedMounts& expected) {
  for (const char* top : {"/proc", "/sys"}) expected.list.push_back({top, true, false, true});
  for (const std::string_view path : kEnginesOwn) {
    expected.list.push_back({std::string(path), true, false});
    // Docker follows symlinks when it mounts these files.
    if (path.starts_with("/etc/"))
      expected.list.push_back({resolve_path(std::string(path)).path, true, false});
  }
}

bool is_engines_own(std::string_view path) { return std::ranges::count(kEnginesOwn, path) > 0; }

std::string find_mount_fault(std::span<const MountedFilesystem> table,
                             const protocol::ExpectedMounts& expected) {
  if (std::ranges::count(table, "/", &MountedFilesystem::point) > 1)
    return "left a second mount on the sandbox's root, where `..` leads into it";
  std::map<std::string_view, const protocol::ExpectedMount*> by_target;
  for (const protocol::ExpectedMount& each : expected.list)
    by_target.try_emplace(each.target, &each);
  const auto find_rule = [&](std::string_view point) -> const protocol::ExpectedMount* {
    for (std::string_view path = point;; path = parent_of(path)) {
      const auto found = by_target.find(path);
      if (found != by_target.end() && (path == point || found->second->allows_submounts))
        return found->second;
      if (path.size() <= 1) return nullptr;
    }
  };
  std::set<std::string_view> seen;
  for (const MountedFilesystem* mount : find_reachable(table)) {
    seen.insert(mount->point);
    const protocol::ExpectedMount* rule = find_rule(mount->point);
    const auto holds_it = [&](const std::string& top) { return is_within(mount->point, top); };
    if (rule == nullptr && (std::ranges::any_of(expected.accepted, holds_it) ||
                            (expected.has_image_volumes && is_image_volume(mount->root))))
      continue;
    if (rule == nullptr) return fmt::format("added {} to the sandbox", mount->point);
    if (!mount->is_read_only && !rule->may_be_writable)
      return fmt::format("left {} writable", mount->point);
    if (!rule->type.empty() && rule->target == mount->point && rule->type != mount->type)
      return fmt::format("mounted {} on {}, and not {}", mount->type, mount->point, rule->type);
  }
  for (const auto& [target, rule] : by_target) {
    if (rule->is_required && !seen.contains(target)) return fmt::format("left out {}", target);
  }
  return "";
}

}  // namespace cordon::confine
