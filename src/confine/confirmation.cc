#include "confine/confirmation.h"

#include <sys/statvfs.h>

#include <algorithm>
#include <array>

#include "sys/cgroup.h"
#include "sys/resolve.h"
#include "sys/text.h"
#include "sys/tree.h"

namespace cordon {
namespace {

struct LimitFile {
  const char* controller;
  const char* v1_file;
  const char* v2_file;
  uint64_t rounding;  // how much less the kernel may make of it
};

constexpr auto kLimitFiles = std::to_array<LimitFile>({
    {"memory", "memory.limit_in_bytes", "memory.max", 64 << 10},
    {"cpu", "cpu.cfs_quota_us", "cpu.max", 0},
    {"pids", "pids.max", "pids.max", 0},
});

// Some runtimes put the process into a cgroup beneath the one with the limits.
std::optional<std::string> find_holder(std::string folder, const char* file, uint64_t wanted,
                                       uint64_t rounding) {
  for (; try_stat(kCurrentFolder, join(folder, "cgroup.procs"));
       folder.resize(parent_of(folder).size())) {
    const std::string text = try_read_file(kCurrentFolder, join(folder, file)).value_or("");
    const auto value = parse_number<uint64_t>(text.substr(0, text.find_first_of(" \n")));
    if (value && *value <= wanted && wanted - *value <= rounding) return folder;
  }
  return std::nullopt;
}

bool is_same(const Stat& one, const Stat& other) {
  return one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

// What Docker and Podman bring unasked.
constexpr auto kEnginesOwn = std::to_array<std::string_view>(
    {"/dev", "/dev/pts", "/dev/shm", "/dev/mqueue", "/dev/null", "/dev/zero", "/dev/full",
     "/dev/random", "/dev/urandom", "/dev/tty", "/etc/hostname", "/etc/hosts", "/etc/resolv.conf",
     "/etc/localtime", "/run/.containerenv"});

bool is_engines_own(const std::string& path) {
  return is_within(path, "/proc") || is_within(path, "/sys") ||
         std::ranges::count(kEnginesOwn, path) > 0;
}

// Whether the mount at `path` shows what the layout has there anyway, as a host's own mount in a
// bind does. It must be no more writable than that bind.
bool is_laid_out(const Layout& layout, FdRef root, const std::string& path) {
  std::string_view above = path;
  while (above.size() > 1 && !layout.binds.contains(above)) above = parent_of(above);
  if (above == path) return true;
  const Bind& bind = above.size() > 1 ? layout.binds.find(above)->second : layout.root;
  const Fd shown = try_open_beneath(root, relative_to(path, "/"), O_PATH);
  if (!shown && errno == ENOENT) return true;  // a later mount covers it
  if (bind.source.empty()) return false;
  const std::string real = join(bind.real_path(), relative_to(path, above));
  Stat status{};
  if (!shown || fstat(shown.get(), &status) < 0) {
    const auto own = parse_mount_table(read_file(kCurrentFolder, "/proc/self/mountinfo"));
    return std::ranges::count(own, real, &MountedFilesystem::point) > 0;  // and another user's
  }
  const std::optional<Stat> original = try_stat(kCurrentFolder, real);
  if (!original || !is_same(*original, status)) return false;
  struct statvfs mount {};
  if (!bind.writable && (fstatvfs(shown.get(), &mount) < 0 || (mount.f_flag & ST_RDONLY) == 0))
    fail("the engine has left {} writable", path);
  return true;
}

[[noreturn]] void refuse_addition(const std::string& path) {
  fail(
      "the engine has added {} to the sandbox; take it out of the engine's own settings, such as "
      "containers.conf",
      path);
}

}  // namespace

ConfirmedLimits confirm_limits(const LimitPlan& limits, pid_t pid) {
  const auto mounts = parse_mount_table(read_file(kCurrentFolder, "/proc/self/mountinfo"));
  const std::string membership =
      try_read_file(kCurrentFolder, fmt::format("/proc/{}/cgroup", pid)).value_or("");
  ConfirmedLimits confirmed;
  for (const LimitFile& setting : kLimitFiles) {
    const std::optional<uint64_t> wanted = limits.setting_for(setting.controller);
    const std::optional<std::string> v1 = own_cgroup(setting.controller, membership, mounts);
    const std::optional<std::string> own = v1 ? v1 : own_cgroup("", membership, mounts);
    if (!wanted || !own) continue;
    if (auto holder =
            find_holder(*own, v1 ? setting.v1_file : setting.v2_file, *wanted, setting.rounding))
      confirmed[setting.controller] = {std::move(*holder), !v1};
  }
  return confirmed;
}

// The process limit is the guest's own there.
ConfirmedLimits confirm_limits_inside(const LimitPlan& limits, FdRef root) {
  const std::string top = join(path_of(root), "sys/fs/cgroup");
  const bool is_v2 = try_stat(kCurrentFolder, join(top, "cgroup.controllers")).has_value();
  ConfirmedLimits confirmed;
  for (const LimitFile& setting : std::span(kLimitFiles).first(2)) {
    const std::optional<uint64_t> wanted = limits.setting_for(setting.controller);
    const std::string own = is_v2 ? top : join(top, setting.controller);
    if (wanted &&
        find_holder(own, is_v2 ? setting.v2_file : setting.v1_file, *wanted, setting.rounding))
      confirmed[setting.controller] = {own, is_v2};
  }
  return confirmed;
}

void confirm_namespaces(pid_t pid) {
  for (const char* kind : {"mnt", "pid", "net", "ipc"}) {
    if (read_link(kCurrentFolder, fmt::format("/proc/{}/ns/{}", pid, kind)) ==
        read_link(kCurrentFolder, fmt::format("/proc/self/ns/{}", kind)))
      fail("the engine has left the sandbox in this machine's {} namespace", kind);
  }
}

void confirm_binds(const Layout& layout, FdRef root) {
  for (const auto& [target, bind] : layout.binds) {
    if (bind.source.empty()) continue;
    const Fd shown = try_open_beneath(root, relative_to(target, "/"), O_PATH);
    if (!shown || !is_same(stat_of(shown), stat_of(open_without_links(bind.real_path(), O_PATH))))
      fail("the engine shows something else at {}; it must see the same files as Cordon", target);
  }
}

void confirm_no_additions(const Layout& layout, pid_t pid, FdRef root) {
  const std::string table = read_file(kCurrentFolder, fmt::format("/proc/{}/mountinfo", pid));
  for (const MountedFilesystem& each : parse_mount_table(table)) {
    if (is_engines_own(each.point) || is_laid_out(layout, root, each.point)) continue;
    // Docker mounts its own files through links.
    const auto leads_here = [&](std::string_view name) {
      return name.starts_with("/etc/") && resolve_path(std::string(name)).path == each.point;
    };
    if (std::ranges::none_of(kEnginesOwn, leads_here)) refuse_addition(each.point);
  }
  walk_tree(open_beneath(root, "dev", kOpenFolder),
            [](FdRef, const std::string&, const std::string& path, const Stat& status) {
              const std::string whole = join("/dev", path);
              if ((S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode)) && !is_engines_own(whole))
                refuse_addition(whole);
              return !is_engines_own(whole);
            });
}

}  // namespace cordon
