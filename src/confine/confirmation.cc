#include "confine/confirmation.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <set>

#include "base/text.h"
#include "confine/mount_check.h"
#include "confine/mount_points.h"
#include "plan/fork_layers.h"
#include "sys/cgroup.h"
#include "sys/tree.h"

namespace cordon::confine {
namespace {

struct LimitFile {
  const char* controller;
  const char* v1_file;
  const char* v2_file;
  uint64_t rounding;  // how far the kernel may round the value down
};

constexpr auto kLimitFiles = std::to_array<LimitFile>({
    {"memory", "memory.limit_in_bytes", "memory.max", 64 << 10},
    {"cpu", "cpu.cfs_quota_us", "cpu.max", 0},
    {"pids", "pids.max", "pids.max", 0},
});

// Some runtimes put the process into a cgroup beneath the one with the limits.
std::optional<std::string> find_limiting_cgroup(std::string directory, const char* file,
                                                uint64_t wanted, uint64_t rounding) {
  for (; try_stat(kCurrentDirectory, join(directory, "cgroup.procs"));
       directory.resize(parent_of(directory).size())) {
    const std::string text = try_read_file(kCurrentDirectory, join(directory, file)).value_or("");
    const auto value = parse_number<uint64_t>(text.substr(0, text.find_first_of(" \n")));
    if (value && *value <= wanted && wanted - *value <= rounding) return directory;
  }
  return std::nullopt;
}

const char* type_of(const plan::Plan& plan, const plan::Mount& mount) {
  using enum plan::Mount::Kind;
  if (mount.kind == overlay || mount.kind == image || mount.kind == image_part ||
      mount.is_layered || mount.private_layer || plan::find_layered_storage(plan, mount))
    return "overlay";
  if (mount.kind == processes) return "proc";
  if (mount.kind == terminals) return "devpts";
  const bool is_in_memory =
      mount.kind == memory || mount.kind == directory || mount.kind == file || mount.kind == mask;
  return is_in_memory ? "tmpfs" : "";
}

bool is_bind(const plan::Plan& plan, const plan::Mount& mount) {
  using enum plan::Mount::Kind;
  return !mount.is_layered && !mount.private_layer && !plan::find_layered_storage(plan, mount) &&
         (mount.kind == host || mount.kind == socket || mount.kind == storage);
}

protocol::ExpectedMounts expect_of_jail(const plan::Plan& plan) {
  using enum plan::Mount::Kind;
  protocol::ExpectedMounts expected;
  std::set<std::string_view, PathOrder> masked;
  for (const plan::Mount& mount : plan.mounts) {
    if (mount.kind == mask) masked.insert(mount.target);
  }
  // Of two mounts with the same target, the later is on top.
  for (const plan::Mount& mount : plan.mounts | std::views::reverse) {
    if (!takes_mount(mount, plan) || is_within_any(parent_of(mount.target), masked)) continue;
    // In the jail around a VM, only Landlock prevents writes to /proc.
    const bool is_writable = mount.kind == processes
                                 ? mount.source.empty()
                                 : (mount.writable || mount.private_layer) &&
                                       mount.kind != device && mount.kind != socket;
    expected.list.push_back(
        {mount.target, is_writable, !mount.optional, false, type_of(plan, mount)});
  }
  expected.list.push_back({.target = "/", .type = "tmpfs"});
  expected.list.push_back(
      {.target = kPinsDirectory, .is_required = false, .allows_submounts = true});
  return expected;
}

void add_inherited(const plan::Plan& plan, protocol::ExpectedMounts& expected) {
  const std::vector<MountedFilesystem> hosts = read_mount_table();
  for (const plan::Mount& mount : plan.mounts) {
    if (is_bind(plan, mount))
      expect_inherited(expected, mount.target, mount.source, mount.writable, hosts);
    if (mount.kind == plan::Mount::Kind::processes && !mount.source.empty())
      expect_inherited(expected, mount.target, "/proc", false, hosts);
  }
}

}  // namespace

bool shows_source(FdRef shown, const std::string& source) {
  return is_same_file(stat_of(shown), stat_of(open_without_links(source, O_PATH)));
}

plan::ConfirmedLimits confirm_limits(const plan::LimitPlan& limits, pid_t pid) {
  const auto mounts = read_mount_table();
  const std::string membership =
      try_read_file(kCurrentDirectory, fmt::format("/proc/{}/cgroup", pid)).value_or("");
  plan::ConfirmedLimits confirmed;
  for (const LimitFile& setting : kLimitFiles) {
    const std::optional<uint64_t> wanted = limits.setting_for(setting.controller);
    const std::optional<std::string> v1 = own_cgroup(setting.controller, membership, mounts);
    const std::optional<std::string> own = v1 ? v1 : own_cgroup("", membership, mounts);
    if (!wanted || !own) continue;
    if (auto cgroup = find_limiting_cgroup(*own, v1 ? setting.v1_file : setting.v2_file, *wanted,
                                           setting.rounding))
      confirmed[setting.controller] = {std::move(*cgroup), !v1};
  }
  return confirmed;
}

// Skips pids, which the guest limits by itself in such a container.
plan::ConfirmedLimits confirm_limits_inside(const plan::LimitPlan& limits, FdRef root) {
  const std::string top = join(path_of(root), "sys/fs/cgroup");
  const bool is_v2 = try_stat(kCurrentDirectory, join(top, "cgroup.controllers")).has_value();
  plan::ConfirmedLimits confirmed;
  for (const LimitFile& setting : std::span(kLimitFiles).first(2)) {
    const std::optional<uint64_t> wanted = limits.setting_for(setting.controller);
    const std::string own = is_v2 ? top : join(top, setting.controller);
    if (wanted && find_limiting_cgroup(own, is_v2 ? setting.v2_file : setting.v1_file, *wanted,
                                       setting.rounding))
      confirmed[setting.controller] = {own, is_v2};
  }
  return confirmed;
}

void confirm_namespaces(pid_t pid) {
  for (const char* kind : {"mnt", "pid", "net", "ipc"}) {
    if (read_link(kCurrentDirectory, fmt::format("/proc/{}/ns/{}", pid, kind)) ==
        read_link(kCurrentDirectory, fmt::format("/proc/self/ns/{}", kind)))
      fail("the engine has left the sandbox in this machine's {} namespace", kind);
  }
}

// Most hosts have no submounts beneath the shown paths, so the host's mount table is read only
// after a mismatch.
void confirm_jail(const plan::Plan& plan, pid_t pid) {
  const Fd process = open_file(kCurrentDirectory, fmt::format("/proc/{}", pid), O_PATH);
  const auto table = parse_mount_table(read_file(process, "mountinfo"));
  protocol::ExpectedMounts expected = expect_of_jail(plan);
  std::string fault = find_mount_fault(table, expected);
  if (!fault.empty()) {
    add_inherited(plan, expected);
    fault = find_mount_fault(table, expected);
  }
  const Fd root = open_file(process, "root", O_PATH);
  for (const plan::Mount& mount : plan.mounts) {
    if (!fault.empty() || !is_bind(plan, mount)) continue;
    // EACCES is tolerated: an earlier run may have made a directory inaccessible to the caller.
    const Fd shown = try_open_beneath(root, relative_to(mount.target, "/"), O_PATH);
    if (shown ? !shows_source(shown, mount.source) : errno != EACCES)
      fault = "mounted something else on " + mount.target;
  }
  if (!fault.empty())
    fail("nothing was run, as the sandbox's mounts differ from its plan: the set-up has {}", fault);
}

void confirm_no_devices(FdRef root) {
  walk_tree(open_beneath(root, "dev", kOpenDirectory),
            [](FdRef, const std::string&, const std::string& path, const Stat& status) {
              const std::string whole = join("/dev", path);
              if ((S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode)) && !is_engines_own(whole))
                fail("the engine has added {} to the sandbox; {}", whole, kEngineAdvice);
              return !is_engines_own(whole);
            });
}

}  // namespace cordon::confine
