#include "guest/renames.h"

#include <linux/magic.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <cstdio>

#include "base/error.h"
#include "base/path.h"
#include "guest/chowns.h"
#include "guest/directory_users.h"
#include "guest/pause.h"
#include "sys/files.h"
#include "sys/mount.h"
#include "sys/recorded_owner.h"
#include "sys/tree.h"

namespace cordon::guest {
namespace {

// A path argument of a call: its dirfd, and the string's address in the caller.
struct Argument {
  int directory;
  uint64_t address;
};

struct Entry {
  Fd directory;
  std::string name;
};

Entry locate(const SeccompNotification& call, const Argument& argument) {
  const std::string text = read_caller_text(call, argument.address);
  std::string_view path = text;
  while (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);

  std::string start = "fd/" + std::to_string(argument.directory);
  if (argument.directory == AT_FDCWD) start = "cwd";
  if (path.starts_with('/')) start = "root";
  const std::string directory = fmt::format("/proc/{}/{}/{}", call.pid, start, parent_of(path));
  return {open_file(kCurrentDirectory, directory, O_PATH | O_DIRECTORY),
          std::string(base_name(path))};
}

long move_entry(FdRef from, const std::string& name, FdRef to, const std::string& new_name) {
  return syscall(SYS_renameat2, from.get(), name.c_str(), to.get(), new_name.c_str(), 0,
                 kBypassListener);
}

void rebuild(FdRef parent, const std::string& name, int depth);

void move_content(FdRef from, FdRef to, int depth) {
  for (const DirectoryEntry& entry : list_directory(from)) {
    // Moving a directory to another parent needs the right to write it.
    const mode_t mode =
        S_ISDIR(entry.type) ? stat_entry(from, entry.name).value_or(Stat{}).st_mode : S_IRWXU;
    const bool locked = (mode & S_IRWXU) != S_IRWXU;
    if (locked) set_mode(open_beneath(from, entry.name, O_PATH), mode | S_IRWXU, entry.name);
    long moved = move_entry(from, entry.name, to, entry.name);
    if (moved < 0 && errno == EXDEV && S_ISDIR(entry.type)) {
      rebuild(from, entry.name, depth + 1);
      moved = move_entry(from, entry.name, to, entry.name);
    }
    const int error = errno;
    if (locked) set_mode(open_beneath(moved < 0 ? from : to, entry.name, O_PATH), mode, entry.name);
    if (moved < 0) throw Error("cannot move " + entry.name, error);
  }
}

// The name tells the host where the content belongs, in case the sandbox is killed during the
// rebuild.
std::string make_spare_directory(FdRef parent, const std::string& original) {
  std::string name = (std::string(kSparePrefix) + original).substr(0, NAME_MAX);
  if (!make_directory(parent, name, S_IRWXU)) fail("{} is in the way", name);
  return name;
}

// Replaces a directory with a new one that has the same content. On failure, the original is
// restored.
void rebuild(FdRef parent, const std::string& name, int depth) {
  check_depth(depth, name);
  const Fd handle = open_beneath(parent, name, O_PATH | O_DIRECTORY);
  if (mount_id_of(handle) != mount_id_of(parent)) fail("{} is a mount point", name);
  const Stat status = stat_of(handle);
  set_mode(handle, status.st_mode | S_IRWXU, name);
  const Fd old_directory = open_file(handle, ".", kOpenDirectory);
  const std::string spare = make_spare_directory(parent, name);
  const Fd new_directory = open_beneath(parent, spare, kOpenDirectory);
  const auto restore = [&](FdRef directory) {
    const std::array<timespec, 2> times = {status.st_atim, status.st_mtim};
    futimens(directory.get(), times.data());
    set_mode(directory, status.st_mode, name);
  };
  try {
    copy_recorded_owners(old_directory, new_directory);
    move_content(old_directory, new_directory, depth);
    check(move_entry(parent, spare, parent, name), "replace {}", name);
  } catch (const Error&) {
    move_content(new_directory, old_directory, depth);
    unlinkat(parent.get(), spare.c_str(), AT_REMOVEDIR);
    restore(old_directory);
    throw;
  }
  // The owner can differ only in a sandbox with subordinate ids.
  chown_past_listener(new_directory, status.st_uid, status.st_gid);
  restore(new_directory);
}

// Tests with a rename that cannot succeed, onto a non-empty directory. If overlayfs cannot rename
// the entry, EXDEV comes before ENOTEMPTY.
bool rename_gives_exdev(const Entry& entry) {
  const std::string spare = make_spare_directory(entry.directory, entry.name);
  const bool stuck = mkdirat(entry.directory.get(), (spare + "/x").c_str(), S_IRWXU) == 0 &&
                     move_entry(entry.directory, entry.name, entry.directory, spare) < 0 &&
                     errno == EXDEV;
  remove_tree(entry.directory, spare);
  return stuck;
}

// Returns the errno with which renaming any directory onto `target` fails, or 0.
int errno_for_target(const Entry& target, uint64_t flags) {
  const std::optional<Stat> status = try_stat(target.directory, target.name);
  if ((flags & RENAME_EXCHANGE) != 0 || !status) return 0;
  if ((flags & RENAME_NOREPLACE) != 0) return EEXIST;
  if (!S_ISDIR(status->st_mode)) return ENOTDIR;
  return list_directory(open_beneath(target.directory, target.name, kOpenDirectory), 1).empty()
             ? 0
             : ENOTEMPTY;
}

// Whether `entry` is a directory that the kernel refuses to move to `destination` only because it
// is in a lower layer.
bool needs_rebuild(const Entry& entry, const Entry& destination) {
  const bool stays = destination.name == entry.name &&
                     stat_of(destination.directory).st_ino == stat_of(entry.directory).st_ino;
  return !stays && mount_id_of(destination.directory) == mount_id_of(entry.directory) &&
         rename_gives_exdev(entry);
}

bool is_overlay_directory(const Entry& entry) {
  const std::optional<Stat> status = try_stat(entry.directory, entry.name);
  if (!status || !S_ISDIR(status->st_mode) || entry.name == "." || entry.name == "..") return false;
  struct statfs filesystem {};
  check(fstatfs(entry.directory.get(), &filesystem), "examine a directory");
  return filesystem.f_type == OVERLAYFS_SUPER_MAGIC;
}

class HeldRename {
 public:
  HeldRename(const SeccompNotification& call, bool pauses) : call_(call), pauses_(pauses) {}

  // Returns the errno with which the rename must fail, if it is known.
  std::optional<int> prepare() {
    const auto& values = call_.arguments;
    bool is_rename = call_.number == SYS_renameat || call_.number == SYS_renameat2;
    Argument source{static_cast<int>(values[0]), values[1]};
    Argument target{static_cast<int>(values[2]), values[3]};
#ifdef SYS_rename
    if (call_.number == SYS_rename) {
      is_rename = true;
      source = {AT_FDCWD, values[0]};
      target = {AT_FDCWD, values[1]};
    }
#endif
    if (!is_rename) return std::nullopt;
    const uint64_t flags = call_.number == SYS_renameat2 ? values[4] : 0;
    try {
      // NOLINTNEXTLINE(readability-suspicious-call-argument): an exchange moves both
      if ((flags & RENAME_EXCHANGE) != 0) make_movable(target, source, flags);
      return make_movable(source, target, flags);
    } catch (const std::exception&) {
      return std::nullopt;
    }
  }

  // The caller cannot be moved while it waits for the answer, so it is stopped again after its
  // call.
  void answer(FdRef listener, std::optional<int> error) {
    if (!pause_) return answer_notification(listener, call_, error);
    users_.open_replacements();
    users_.move_to_replacements(*pause_);
    if (!users_.is_stranded(call_.pid)) return answer_notification(listener, call_, error);
    pause_->interrupt_caller();
    answer_notification(listener, call_, error);
    pause_->await_stops();
    users_.move_to_replacements(*pause_);
  }

 private:
  std::optional<int> make_movable(const Argument& source, const Argument& target, uint64_t flags) {
    const Entry entry = locate(call_, source);
    if (!is_overlay_directory(entry)) return std::nullopt;
    const Entry destination = locate(call_, target);
    if (!needs_rebuild(entry, destination)) return std::nullopt;
    if (const int refusal = errno_for_target(destination, flags); refusal != 0) return refusal;
    if (pauses_) {
      if (!pause_) pause_.emplace(call_.pid);
      const std::string parent =
          read_link(kCurrentDirectory, fmt::format("/proc/self/fd/{}", entry.directory.get()));
      users_.find(*pause_, join(parent, entry.name));
    }
    rebuild(entry.directory, entry.name, 0);
    return std::nullopt;
  }

  const SeccompNotification& call_;
  bool pauses_;
  std::optional<Pause> pause_;
  DirectoryUsers users_;
};

}  // namespace

void answer_rename(FdRef listener, const SeccompNotification& call, bool pauses) {
  HeldRename held(call, pauses);
  held.answer(listener, held.prepare());
}

}  // namespace cordon::guest
