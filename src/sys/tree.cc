#include "sys/tree.h"

#include <unistd.h>

#include <vector>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"

namespace cordon {
namespace {

Fd open_unlocking(FdRef folder, std::string_view path, int flags) {
  Fd entry = duplicate(folder);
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
  return try_open(kCurrentFolder, path_of(entry), flags & ~O_NOFOLLOW);
}

void walk_folder(FdRef folder, const std::string& path, int depth, const Visitor& visit) {
  check_depth(depth, path);
  for (const FolderEntry& entry : list_folder(folder)) {
    const std::optional<Stat> status = stat_own(folder, entry.name);
    if (!status) continue;
    const std::string entry_path = join(path, entry.name);
    if (!visit(folder, entry.name, entry_path, *status) || !S_ISDIR(status->st_mode)) continue;
    const Fd child = open_own(folder, entry.name, kOpenFolder);
    try {
      if (child) walk_folder(child, entry_path, depth + 1, visit);
    } catch (const Error& error) {
      if (error.code() != ENOENT || stat_of(child).st_nlink != 0) throw;
    }
  }
}

// Returns false if `name` is a directory that is not empty.
bool remove_if_leaf(FdRef folder, const std::string& name) {
  if (unlinkat(folder.get(), name.c_str(), 0) == 0 || errno == ENOENT) return true;
  if (errno == EISDIR && unlinkat(folder.get(), name.c_str(), AT_REMOVEDIR) == 0) return true;
  if (errno != ENOTEMPTY && errno != EEXIST) fail_errno("remove {}", name);
  return false;
}

struct Level {
  std::string name;
  Stat status;
  std::vector<FolderEntry> remaining;
};

Fd descend(FdRef folder, const std::string& name, std::vector<Level>& levels) {
  const Fd handle = open_file(folder, name, O_PATH | O_DIRECTORY | O_NOFOLLOW);
  const Stat status = stat_of(handle);
  if ((status.st_mode & S_IRWXU) != S_IRWXU) set_mode(handle, S_IRWXU, name);
  Fd opened = open_file(handle, ".", kOpenFolder);
  levels.push_back({name, status, list_folder(opened)});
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
  if (depth <= kDeepestTree) return;
  throw Error(
      fmt::format("{} is more than {} folders deep", path.substr(0, path.find('/')), kDeepestTree),
      ELOOP);
}

std::optional<Stat> stat_own(FdRef folder, const std::string& name) {
  if (auto status = try_stat(folder, name); status || errno == ENOENT) return status;
  const Unlocked searchable(folder);
  return stat_entry(folder, name);
}

Fd open_own(FdRef folder, std::string_view path, int flags) {
  Fd fd = try_open_beneath(folder, path, flags);
  if (!fd && errno == EACCES) fd = open_unlocking(folder, path, flags);
  if (!fd && errno != ENOENT && errno != ENOTDIR && errno != ELOOP) fail_errno("open {}", path);
  return fd;
}

void walk_tree(FdRef root, const Visitor& visit) { walk_folder(root, "", 0, visit); }

// Keeps one descriptor open and climbs back through "..", so a deep tree costs neither descriptors
// nor stack.
void remove_tree(FdRef folder, const std::string& name) {
  if (remove_if_leaf(folder, name)) return;
  std::vector<Level> levels;
  Fd current = descend(folder, name, levels);
  while (levels.size() > 1 || !levels.back().remaining.empty()) {
    if (std::vector<FolderEntry>& remaining = levels.back().remaining; !remaining.empty()) {
      const std::string child = std::move(remaining.back().name);
      remaining.pop_back();
      if (!remove_if_leaf(current, child)) current = descend(current, child, levels);
      continue;
    }
    const std::string emptied = std::move(levels.back().name);
    levels.pop_back();
    current = open_file(current, "..", kOpenFolder);
    const Stat above = stat_of(current);
    if (above.st_ino != levels.back().status.st_ino ||
        above.st_dev != levels.back().status.st_dev) {
      fail("cannot remove {}: a folder in it was moved meanwhile", name);
    }
    check(unlinkat(current.get(), emptied.c_str(), AT_REMOVEDIR), "remove {}", emptied);
  }
  check(unlinkat(folder.get(), name.c_str(), AT_REMOVEDIR), "remove {}", name);
}

}  // namespace cordon
