#include "guest/vm_root.h"

#include <grp.h>
#include <linux/securebits.h>
#include <sched.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/path.h"
#include "plan/view.h"
#include "sys/cgroup.h"
#include "sys/mount.h"

namespace cordon::guest {
namespace {

void mount_over(const char* place, const char* type, unsigned long flags) {
  check(mount(type, place, type, MS_NOSUID | MS_NOEXEC | flags, nullptr), "mount {}", place);
}

// The initramfs lies under /proc. Programs that search the mount table for cgroups or sysfs would
// find its mounts first.
void detach_initramfs() {
  for (int stacked = 0; stacked < 2; ++stacked)
    check(umount2("/proc", MNT_DETACH), "detach the initramfs");
  mount_over("/proc", "proc", MS_NODEV);
}

void mount_all_devices() {
  const Fd planned = open_file(kCurrentDirectory, "/dev", O_PATH);
  mount_over("/dev", "devtmpfs", 0);
  const Fd devices = open_file(kCurrentDirectory, "/dev", O_PATH);
  for (const char* name : {"pts", "shm"}) {
    make_directory(devices, name, 0755);
    attach_mount(clone_mounts(open_file(planned, name, O_PATH), 0, name), devices, name, name);
  }
  for (const auto& [path, text] : plan::kDeviceLinks) {
    if (symlink(text, path) < 0 && errno != EEXIST) fail_errno("make {}", path);
  }
  for (const char* name : {"fuse", "net/tun"}) {
    if (const Fd device = try_open(devices, name, O_PATH)) set_mode(device, 0666, name);  // as udev
  }
}

// The top is the cgroup that has the limits. A cgroup with processes cannot give controllers to its
// children, so the guest moves into a child.
void mount_cgroups(uint64_t max_processes) {
  constexpr const char* kTop = "/sys/fs/cgroup";
  check(unshare(CLONE_NEWCGROUP), "make a cgroup namespace");
  mount_over(kTop, "cgroup2", MS_NODEV);
  const Fd top = open_file(kCurrentDirectory, kTop, O_PATH);
  make_directory(top, "commands", 0755);
  write_setting(top, "commands/cgroup.procs", "0");
  delegate_all_controllers(top);
  write_setting(top, "pids.max", std::to_string(max_processes));
}

// Only in an image that root owns. Elsewhere, a set-id program would take root's own id away.
void allow_set_id_programs() {
  if (is_mounted_read_only("/")) return;
  mount_attr attributes{.attr_clr = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV};
  check(mount_setattr(AT_FDCWD, "/", 0, &attributes, sizeof attributes), "allow set-id programs");
}

void take_ids_with_capabilities(Owner ids) {
  check(prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP, 0, 0, 0), "keep the capabilities");
  check(setgroups(0, nullptr), "drop the groups");
  check(setresgid(ids.gid, ids.gid, ids.gid), "take the workload's group id");
  check(setresuid(ids.uid, ids.uid, ids.uid), "take the workload's user id");
  check(prctl(PR_SET_SECUREBITS, 0, 0, 0, 0), "restore the secure bits");
}

}  // namespace

void open_machine_to_root(const protocol::GuestSetup& setup) {
  // Only a machine without a SYN tap would need that, and containers must not inherit a filter.
  if (setup.filter.intercept_connects)
    fail("the machine's kernel lacks nftables modules, which its root needs for the network");
  if (setup.inside.uid == 0) allow_set_id_programs();
  detach_initramfs();
  mount_all_devices();
  mount_over("/sys", "sysfs", MS_NODEV);
  mount_cgroups(setup.max_processes);
  check(mount(nullptr, "/", nullptr, MS_REC | MS_SHARED, nullptr), "share the mounts");
  take_ids_with_capabilities(setup.inside);
}

}  // namespace cordon::guest
