#include "guest/host_events.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/path.h"
#include "protocol/file_events.h"
#include "sys/files.h"

namespace cordon::guest {
namespace {

using protocol::vm::Replay;

// Touches the path or, if it is gone, its directory. Setting only the mtime, here to the value that
// it has, is reported as IN_MODIFY.
void touch(std::string path) {
  std::optional<Stat> status = try_stat(kCurrentDirectory, path);
  if (!status) {
    path.resize(parent_of(path).size());
    status = try_stat(kCurrentDirectory, path);
  }
  if (!status) return;
  const std::array<timespec, 2> times = {timespec{0, UTIME_OMIT}, status->st_mtim};
  utimensat(AT_FDCWD, path.c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
}

int make_entry(FdRef directory, const char* name, mode_t type) {
  if (type == S_IFDIR) return mkdirat(directory.get(), name, S_IRWXU);
  return type == S_IFLNK ? symlinkat(".", directory.get(), name)
                         : mknodat(directory.get(), name, type | S_IRWXU, 0);
}

// None of these calls reaches the host's files. On any other file system than the tree's, they
// would be real.
void replay_change(const Replay& change, const std::string& path, FdRef tree) {
  const Fd directory = try_open(kCurrentDirectory, std::string(parent_of(path)), O_PATH);
  const std::optional<Stat> place = try_stat(directory, ".");
  const std::optional<Stat> own = try_stat(tree, ".");
  if (!place || !own || place->st_dev != own->st_dev) return;
  const std::string name(base_name(path));
  if (change.kind == Replay::Kind::deleted) {
    if (unlinkat(directory.get(), name.c_str(), change.type == S_IFDIR ? AT_REMOVEDIR : 0) < 0)
      touch(path);
    return;
  }
  const bool is_made =
      change.kind == Replay::Kind::created && make_entry(directory, name.c_str(), change.type) == 0;
  if (is_made && change.type != S_IFREG) return;
  // Closing it gives IN_CLOSE_WRITE.
  const Fd file =
      change.type == S_IFREG ? try_open(directory, name, O_WRONLY | O_NOFOLLOW | O_NONBLOCK) : Fd();
  touch(path);
}

}  // namespace

void HostEvents::announce(const message::Touch& changes) {
  if (!tree_) tree_ = try_open(kCurrentDirectory, changes.tree, kOpenDirectory);
  if (!tree_ || ioctl(tree_.get(), protocol::vm::kRevalidate) < 0) {
    std::ranges::for_each(changes.paths, touch);
    return;
  }
  std::string deleted;
  for (const std::string& path : changes.paths) {
    if (!deleted.empty() && is_within(path, deleted)) continue;
    Replay change;
    path.copy(change.path.data(), change.path.size() - 1);
    if (ioctl(tree_.get(), protocol::vm::kBeginReplay, &change) < 0) continue;
    const std::string changed = path.substr(0, change.length);
    if (change.kind == Replay::Kind::deleted) deleted = changed;
    if (change.kind != Replay::Kind::unseen) replay_change(change, changed, tree_);
  }
  ioctl(tree_.get(), protocol::vm::kEndReplay);
}

}  // namespace cordon::guest
