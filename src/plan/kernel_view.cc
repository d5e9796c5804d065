#include "plan/kernel_view.h"

#include <array>

#include "base/path.h"
#include "plan/view.h"

namespace cordon::plan {
namespace {

using Kind = Mount::Kind;

constexpr std::array kDevices = {"/dev/null",   "/dev/zero",    "/dev/full",
                                 "/dev/random", "/dev/urandom", "/dev/tty"};
constexpr std::array kFrozenInProc = {"/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus",
                                      "/proc/fs"};

}  // namespace

std::vector<Mount> kernel_mounts(const Traits& traits, bool allows_nesting) {
  std::vector<Mount> mounts;
  const auto add = [&](Mount mount) { mounts.push_back(std::move(mount)); };
  const bool has_mounts = traits.view != FileView::rules;
  const char* whose = traits.shares_host ? "the host's processes" : "the sandbox's processes";
  // The host's /proc stays read-only, as writes could affect other processes (oom_score_adj).
  add({Kind::processes, "/proc", traits.shares_host ? "/proc" : "", whose, !traits.shares_host});
  for (const char* path : kDevices)
    add({Kind::device, path, path, "a harmless device", true, false});
  if (!has_mounts) {
    add({Kind::memory, "/tmp", "", "as TMPDIR, and gone after the run", true});
    return mounts;
  }
  for (const auto& [path, target] : kDeviceLinks) add({Kind::link, path, target, "a usual link"});
  add({Kind::terminals, "/dev/pts", "", "the sandbox's terminals", true});
  for (const char* path : {"/dev/shm", "/tmp", "/var/tmp"})
    add({Kind::memory, path, "", "private, and gone after the run", true});
  if (traits.is_vm) return mounts;  // a VM's /proc reveals nothing about the host
  for (const char* path : kFrozenInProc)
    add({.kind = Kind::freeze, .target = path, .reason = "kernel settings", .optional = true});
  for (const char* path : kMaskedInProc)
    add({.kind = Kind::mask, .target = path, .reason = "kernel internals", .optional = true});
  // The kernel lets a nested sandbox mount /proc only if a fully visible procfs is mounted already.
  if (allows_nesting)
    add({Kind::processes, join(kOwnDirectory, "nesting/proc"), "", "for nested sandboxes", true});
  return mounts;
}

std::vector<Mount> boot_id_mounts(const Traits& traits, std::string random_digits) {
  if (random_digits.empty() || traits.view != FileView::mounts || traits.shares_host ||
      traits.has_other_kernel() || traits.is_remote())
    return {};
  for (const size_t dash : {8, 13, 18, 23}) random_digits.insert(dash, "-");
  return {{.kind = Kind::file,
           .target = "/proc/sys/kernel/random/boot_id",
           .source = random_digits + "\n",
           .reason = "new at each start",
           .is_directory = false,
           .optional = true}};
}

}  // namespace cordon::plan
