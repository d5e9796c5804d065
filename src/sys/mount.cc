#include "sys/mount.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "sys/files.h"

namespace cordon {
inline namespace sys {
namespace {

int set_attributes(FdRef mount, unsigned flags, mount_attr attributes) {
  return mount_setattr(mount.get(), "", AT_EMPTY_PATH | flags, &attributes, sizeof attributes);
}

// mountinfo escapes a space, tab, newline or backslash as a backslash and three octal digits.
std::string unescape(std::string_view field) {
  std::string text;
  for (size_t at = 0; at < field.size(); ++at) {
    const auto code =
        field[at] == '\\' ? parse_number<int>(field.substr(at + 1, 3), 8) : std::nullopt;
    text += code ? static_cast<char>(*code) : field[at];
    if (code) at += 3;
  }
  return text;
}

}  // namespace

Fd new_filesystem(const char* type, const MountOptions& options, uint64_t attributes) {
  const Fd context(check(fsopen(type, FSOPEN_CLOEXEC), "mount {}", type));
  for (const auto& [key, value] : options) {
    check(value.empty() ? fsconfig(context.get(), FSCONFIG_SET_FLAG, key, nullptr, 0)
                        : fsconfig(context.get(), FSCONFIG_SET_STRING, key, value.c_str(), 0),
          "mount {} with the option {}", type, key);
  }
  check(fsconfig(context.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0), "mount {}", type);
  return Fd(check(fsmount(context.get(), FSMOUNT_CLOEXEC, attributes), "mount {}", type));
}

Fd clone_mounts(FdRef source, uint64_t attributes, std::string_view subject) {
  constexpr unsigned kFlags = OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE | AT_EMPTY_PATH;
  Fd tree(check(open_tree(source.get(), "", kFlags), "bind {}", subject));
  // A clone of a shared mount would propagate new mounts back to the original.
  check(set_attributes(tree, AT_RECURSIVE, {.attr_set = attributes, .propagation = MS_PRIVATE}),
        "restrict {}", subject);
  return tree;
}

// gVisor reports a read-only mount only in mountinfo, not through statvfs.
bool is_mounted_read_only(const std::string& path) {
  struct statvfs status {};
  check(statvfs(path.c_str(), &status), "look at {}", path);
  if ((status.f_flag & ST_RDONLY) != 0) return true;
  MountedFilesystem nearest;
  for (MountedFilesystem& each : read_mount_table()) {
    if (is_within(path, each.point) && each.point.size() >= nearest.point.size())
      nearest = std::move(each);
  }
  return nearest.is_read_only;
}

void restrict_mount(FdRef mount, uint64_t attributes, std::string_view subject) {
  check(set_attributes(mount, 0, {.attr_set = attributes}), "restrict {}", subject);
}

bool try_idmap_mount(FdRef mount, FdRef user_namespace) {
  const mount_attr shift{.attr_set = MOUNT_ATTR_IDMAP,
                         .userns_fd = static_cast<uint64_t>(user_namespace.get())};
  return set_attributes(mount, AT_RECURSIVE, shift) == 0;
}

void attach_mount(FdRef mount, FdRef directory, const std::string& name, std::string_view subject) {
  check(move_mount(mount.get(), "", directory.get(), name.c_str(),
                   MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH),
        "mount {}", subject);
}

bool try_join_mounts(pid_t process) {
  const Fd mounts = try_open(kCurrentDirectory, fmt::format("/proc/{}/ns/mnt", process), O_RDONLY);
  const Fd owner(ioctl(mounts.get(), NS_GET_USERNS));
  // Errors are ignored: setns also fails if the caller is in that user namespace already.
  if (owner) setns(owner.get(), CLONE_NEWUSER);
  return setns(mounts.get(), CLONE_NEWNS) == 0;
}

void refresh_overlay(FdRef overlay, bool is_read_only) {
  const Fd context(
      check(fspick(overlay.get(), "", FSPICK_CLOEXEC | FSPICK_EMPTY_PATH), "refresh an overlay"));
  if (is_read_only)
    check(fsconfig(context.get(), FSCONFIG_SET_FLAG, "ro", nullptr, 0), "refresh an overlay");
  check(fsconfig(context.get(), FSCONFIG_CMD_RECONFIGURE, nullptr, nullptr, 0),
        "refresh an overlay");
}

void isolate_mounts() {
  check(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), "make the mounts private");
}

void pivot_into(FdRef root) {
  const Fd old_root = open_file(kCurrentDirectory, "/", O_PATH);
  check(fchdir(root.get()), "enter the new root");
  check(syscall(SYS_pivot_root, ".", "."), "switch to the new root");
  // The old root is now stacked on the new one, with all that was stacked on it, and `..` would
  // lead into that stack. Each call detaches the topmost mount only.
  check(fchdir(old_root.get()), "enter the old root");
  check(umount2(".", MNT_DETACH), "detach the host's mounts");
  while (umount2(".", MNT_DETACH) == 0) {
  }
  if (errno != EINVAL) fail_errno("detach the host's mounts");
  check(chdir("/"), "enter the new root");
}

std::vector<MountedFilesystem> parse_mount_table(std::string_view mountinfo) {
  std::vector<MountedFilesystem> table;
  for (const std::string_view line : split(mountinfo, '\n')) {
    const size_t dash = line.find(" - ");
    if (dash == std::string_view::npos) continue;
    const auto place = split(line.substr(0, dash), ' ');
    const auto filesystem = split(line.substr(dash + 3), ' ');
    if (place.size() < 6 || filesystem.empty()) continue;
    const auto says_read_only = [](std::string_view list) {
      return list == "ro" || list.starts_with("ro,");
    };
    table.push_back({unescape(place[3]), unescape(place[4]), std::string(filesystem.front()),
                     std::string(filesystem.back()),
                     says_read_only(place[5]) || says_read_only(filesystem.back()),
                     parse_number<uint64_t>(place[0]).value_or(0),
                     parse_number<uint64_t>(place[1]).value_or(0)});
  }
  return table;
}

std::vector<MountedFilesystem> read_mount_table() {
  return parse_mount_table(read_file(kCurrentDirectory, "/proc/self/mountinfo"));
}

uint64_t mount_id_of(FdRef file) {
  struct statx status {};
  check(statx(file.get(), "", AT_EMPTY_PATH, STATX_MNT_ID, &status), "examine a file's mount");
  return status.stx_mnt_id;
}

}  // namespace sys
}  // namespace cordon
