#include "backend/vm/init/tree.h"

#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <array>

#include "base/path.h"
#include "base/text.h"
#include "plan/view.h"
#include "sys/mount.h"

namespace cordon::backend::vm {
namespace {

constexpr uint64_t kNoSuidNoDev = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV;

Fd make_devices() {
  struct Node {
    const char* name;
    unsigned major;
    unsigned minor;
  };
  constexpr auto kNodes = std::to_array<Node>({{"null", 1, 3},
                                               {"zero", 1, 5},
                                               {"full", 1, 7},
                                               {"random", 1, 8},
                                               {"urandom", 1, 9},
                                               {"tty", 5, 0}});
  Fd directory = new_filesystem("tmpfs", {{"mode", "755"}}, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC);
  for (const auto& [name, major, minor] : kNodes)
    check(mknodat(directory.get(), name, S_IFCHR | 0666, makedev(major, minor)), "make {}", name);
  for (const auto& [path, text] : plan::kDeviceLinks)
    check(symlinkat(text, directory.get(), std::string(base_name(path)).c_str()), "make {}", path);
  for (const char* name : {"pts", "shm"}) make_directory(directory, name, 0755);
  return directory;
}

// The inode tables lie in holes of the host's file, and so need no zeroing.
Fd mount_disk() {
  constexpr const char* kDevice = "/dev/vda";
  if (!try_stat(kCurrentDirectory, kDevice))
    fail("the machine's kernel finds no disk; it needs the modules virtio_blk and ext4");
  return new_filesystem("ext4", {{"source", kDevice}, {"noinit_itable", ""}, {"discard", ""}},
                        MOUNT_ATTR_NOATIME);
}

}  // namespace

Tree::Tree()
    : processes_(
          clone_mounts(open_file(kCurrentDirectory, kGuestsProc, O_PATH), kNoSuidNoDev, "/proc")),
      devices_(make_devices()),
      terminals_(new_filesystem("devpts", {{"ptmxmode", "666"}, {"mode", "620"}},
                                MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC)),
      processors_(clone_mounts(open_file(kCurrentDirectory, plan::kProcessors, O_PATH),
                               kNoSuidNoDev | MOUNT_ATTR_RDONLY, plan::kProcessors)) {
  for (Fd& spare : spare_memory_) spare = new_filesystem("tmpfs", {{"size", "100%"}}, kNoSuidNoDev);
}

void Tree::build(const protocol::vm::Start& start) {
  root_ = mount_for(start.steps.at(0), start);
  attach_mount(root_, open_file(kCurrentDirectory, "/", O_PATH), kGuestsProc + 1, "the new root");
  attach_mount(devices_, root_, "dev", "/dev");
  attach_mount(terminals_, devices_, "pts", "/dev/pts");
  for (const protocol::vm::Step& step : std::span(start.steps).subspan(1)) {
    const Fd directory = open_parent(step, start.workload);
    const std::string name(base_name(step.target));
    if (step.kind == protocol::vm::Step::Kind::link) {
      check(symlinkat(step.text.c_str(), directory.get(), name.c_str()), "make {}", step.target);
      continue;
    }
    if (step.make_target)
      step.is_directory ? static_cast<void>(make_directory(directory, name, 0755))
                        : create_file(directory, name, "", 0444);
    attach_mount(mount_for(step, start), directory, name, step.target);
  }
  restrict_mount(devices_, MOUNT_ATTR_RDONLY, "/dev");
  // Mounting /proc over the old root is faster than unmounting it.
  check(fchdir(root_.get()), "enter the new root");
  check(syscall(SYS_pivot_root, ".", "proc"), "switch to the new root");
  attach_mount(processes_, root_, "proc", "/proc");
}

// The kernel sends a shared mapping's pages when it is unmapped, but does not wait for the host.
// Requests are served in order, so any reply comes after those writes.
void Tree::flush() const {
  for (const protocol::vm::Step::Kind kind : written_shares_) {
    struct statfs space {};
    fstatfs(files_.share(kind).get(), &space);
  }
}

Fd Tree::mount_for(const protocol::vm::Step& step, const protocol::vm::Start& start) {
  if (step.kind == protocol::vm::Step::Kind::processors) return std::move(processors_);
  if (step.kind == protocol::vm::Step::Kind::disk) return mount_disk();
  if (step.kind == protocol::vm::Step::Kind::memory && start.tmpfs_bytes >= start.memory &&
      !spare_memory_.empty()) {
    Fd spare = std::move(spare_memory_.back());
    spare_memory_.pop_back();
    return spare;
  }
  if (step.kind == protocol::vm::Step::Kind::memory)
    return new_filesystem("tmpfs", {{"size", std::to_string(start.tmpfs_bytes)}}, kNoSuidNoDev);
  if (step.writable) written_shares_.insert(step.kind);
  return clone_mounts(open_beneath(files_.share(step.kind), relative_to(step.target, "/"), O_PATH),
                      kNoSuidNoDev | (step.writable ? 0 : MOUNT_ATTR_RDONLY), step.target);
}

Fd Tree::open_parent(const protocol::vm::Step& step, Owner owner) {
  const std::string_view path = relative_to(parent_of(step.target), "/");
  Fd directory = try_open_beneath(root_, path, O_PATH);
  if (directory || !step.make_target)
    return directory ? std::move(directory) : open_beneath(root_, path, O_PATH);
  directory = duplicate(root_);
  for (const std::string_view part : split(path, '/')) {
    const std::string name(part);
    if (!try_stat(directory, name) && make_directory(directory, name, 0755))
      set_owner(directory, name, owner);
    directory = open_beneath(directory, name, O_PATH);
  }
  return directory;
}

}  // namespace cordon::backend::vm
