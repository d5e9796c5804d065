#include "sys/tree.h"

#include <unistd.h>

#include <vector>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"

namespace cordon {
inline namespace sys {
namespace {

Fd open_unlocking(FdRef directory, std::string_view path, int flags) {
  Fd entry = duplicate(directory);
  for (const std::string_view name : split(path, '/')) {
    Fd next;
    {
      const Unlocked searchable(entry);
      next = try_open_beneath(entry, name, O_PATH | O_NOFOLLOW);
    }
    if (!next) return next;
    entry = std::move(next);
  }
  if (S_ISLNK(stat_of(entry).st_mode)) {
    errno = ELOOP;
    return flags == (O_PATH | O_NOFOLLOW) ? std::move(entry) : Fd();
  }
  const Unlocked readable(entry);
  return try_open(kCurrentDirectory, path_of(entry), flags & ~O_NOFOLLOW);
}

void walk_directory(FdRef directory, const std::string& path, int depth,
                    const TreeCallback& visit) {
  check_depth(depth, path);
  for (const DirectoryEntry& entry : list_directory(directory)) {
    const std::optional<Stat> status = stat_own(directory, entry.name);
    if (!status) continue;
    const std::string entry_path = join(path, entry.name);
    if (!visit(directory, entry.name, entry_path, *status) || !S_ISDIR(status->st_mode)) continue;
    const Fd child = open_own(directory, entry.name, kOpenDirectory);
    try {
      if (child) walk_directory(child, entry_path, depth + 1, visit);
    } catch (const Error& error) {
      if (error.code() != ENOENT || stat_of(child).st_nlink != 0) throw;
    }
  }
}

// Returns false if `name` is a directory that is not empty.
bool remove_if_leaf(FdRef directory, const std::string& name) {
  if (unlinkat(directory.get(), name.c_str(), 0) == 0 || errno == ENOENT) return true;
  if (errno == EISDIR && unlinkat(directory.get(), name.c_str(), AT_REMOVEDIR) == 0) return true;
  if (errno != ENOTEMPTY && errno != EEXIST) fail_errno("remove {}", name);
  return false;
}

struct Level {
  std::string name;
  Stat status;
  std::vector<DirectoryEntry> remaining;
};

Fd descend(FdRef directory, const std::string& name, std::vector<Level>& levels) {
  const Fd handle = open_file(directory, name, O_PATH | O_DIRECTORY | O_NOFOLLOW);
  const Stat status = stat_of(handle);
  if ((status.st_mode & S_IRWXU) != S_IRWXU) set_mode(handle, S_IRWXU, name);
  Fd opened = open_file(handle, ".", kOpenDirectory);
  levels.push_back({name, status, list_directory(opened)});
  return opened;
}

}  // namespace

Unlocked::Unlocked(FdRef entry) : entry_(entry), mode_(stat_of(entry).st_mode) {
  const mode_t needed = S_ISDIR(mode_) ? S_IRUSR | S_IXUSR : S_IRUSR;
  raised_ = !S_ISLNK(mode_) && (mode_ & needed) != needed &&
            chmod(path_of(entry_).c_str(), (mode_ | needed) & ALLPERMS) == 0;
}

Unlocked::~Unlocked() {
  const int saved = errno;
  if (raised_) chmod(path_of(entry_).c_str(), mode_ & ALLPERMS);
  errno = saved;
}

void check_depth(int depth, std::string_view path) {
  if (depth <= kMaxTreeDepth) return;
  throw Error(fmt::format("{} is more than {} directories deep", path.substr(0, path.find('/')),
                          kMaxTreeDepth),
              ELOOP);
}

std::optional<Stat> stat_own(FdRef directory, const std::string& name) {
  if (auto status = try_stat(directory, name); status || errno == ENOENT) return status;
  const Unlocked searchable(directory);
  return stat_entry(directory, name);
}

Fd open_own(FdRef directory, std::string_view path, int flags) {
  Fd fd = try_open_beneath(directory, path, flags);
  if (!fd && errno == EACCES) fd = open_unlocking(directory, path, flags);
  if (!fd && errno != ENOENT && errno != ENOTDIR && errno != ELOOP) fail_errno("open {}", path);
  return fd;
}

void walk_tree(FdRef root, const TreeCallback& visit) { walk_directory(root, "", 0, visit); }

// Keeps one descriptor open and climbs back through "..", so a deep tree costs neither descriptors
// nor stack.
void remove_tree(FdRef directory, const std::string& name) {
  if (remove_if_leaf(directory, name)) return;
  std::vector<Level> levels;
  Fd current = descend(directory, name, levels);
  while (levels.size() > 1 || !levels.back().remaining.empty()) {
    if (std::vector<DirectoryEntry>& remaining = levels.back().remaining; !remaining.empty()) {
      const std::string child = std::move(remaining.back().name);
      remaining.pop_back();
      if (!remove_if_leaf(current, child)) current = descend(current, child, levels);
      continue;
    }
    const std::string emptied = std::move(levels.back().name);
    levels.pop_back();
    current = open_file(current, "..", kOpenDirectory);
    const Stat above = stat_of(current);
    if (above.st_ino != levels.back().status.st_ino ||
        above.st_dev != levels.back().status.st_dev) {
      fail("cannot remove {}: a directory in it was moved meanwhile", name);
    }
    check(unlinkat(current.get(), emptied.c_str(), AT_REMOVEDIR), "remove {}", emptied);
  }
  check(unlinkat(directory.get(), name.c_str(), AT_REMOVEDIR), "remove {}", name);
}

}  // namespace sys
}  // namespace cordon
