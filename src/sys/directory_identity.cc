#include "sys/directory_identity.h"

#include <sys/ioctl.h>
#include <sys/statfs.h>

#include <algorithm>
#include <bit>
#include <deque>

#include "base/error.h"
#include "base/path.h"
#include "sys/files.h"

namespace cordon {
inline namespace sys {
namespace {

// FS_IOC_GETVERSION. <linux/fs.h> conflicts with the <sys/mount.h> of some versions of glibc.
constexpr unsigned long kGetInodeGeneration = _IOR('v', 1, long);

// Neither triggers an automount nor waits for a network file system.
std::optional<struct statx> cached_status(FdRef directory, const std::string& path) {
  struct statx status {};
  constexpr int kFlags = AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC;
  if (statx(directory.get(), path.c_str(), kFlags, STATX_INO | STATX_BTIME, &status) < 0)
    return std::nullopt;
  return status;
}

std::vector<DirectoryEntry> readable_entries(const std::string& path, size_t limit) {
  try {
    return list_directory(open_file(kCurrentDirectory, path, kOpenDirectory | O_NOFOLLOW), limit);
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

std::optional<std::string> identify_directory(const std::string& path) {
  if (!path.starts_with('/')) return std::nullopt;
  const Fd directory =
      try_open_beneath(try_open(kCurrentDirectory, "/", O_PATH), path.substr(1), kOpenDirectory);
  const std::optional<struct statx> status =
      directory ? cached_status(directory, "") : std::nullopt;
  struct statfs file_system {};
  if (!status || fstatfs(directory.get(), &file_system) < 0) return std::nullopt;
  unsigned long generation = 0;
  if (ioctl(directory.get(), kGetInodeGeneration, &generation) < 0) generation = 0;
  const auto birth = (status->stx_mask & STATX_BTIME) != 0 ? status->stx_btime : statx_timestamp{};
  if (generation == 0 && birth.tv_sec == 0) return std::nullopt;
  return fmt::format("{}-{:x}-{}.{:09}@{:x}", status->stx_ino, generation, birth.tv_sec,
                     birth.tv_nsec, std::bit_cast<uint64_t>(file_system.f_fsid));
}

bool is_same_inode(std::string_view one, std::string_view other) {
  return one.substr(0, one.find('@')) == other.substr(0, other.find('@'));
}

// A breadth-first search, in which each ancestor of the start also leads to its parent.
std::optional<std::string> find_directory(const std::string& identity,
                                          const std::string& former_path) {
  constexpr size_t kMaxEntries = 30'000;
  constexpr size_t kMaxEntriesEach = 5'000;
  std::string start = former_path;
  while (start != "/" && !cached_status(kCurrentDirectory, start))
    start.resize(parent_of(start).size());
  const std::optional<struct statx> origin = cached_status(kCurrentDirectory, start);
  if (!origin) return std::nullopt;

  size_t seen = 0;
  std::deque<std::string> queue = {start};
  for (; !queue.empty(); queue.pop_front()) {
    const std::string& path = queue.front();
    const std::optional<struct statx> status = cached_status(kCurrentDirectory, path);
    if (!status || status->stx_dev_major != origin->stx_dev_major ||
        status->stx_dev_minor != origin->stx_dev_minor)
      continue;
    if (identity.starts_with(fmt::format("{}-", status->stx_ino)) &&
        identify_directory(path) == identity)
      return path;
    const bool is_ancestor = is_within(start, path);
    if (is_ancestor && path != "/") queue.emplace_back(parent_of(path));
    if (seen >= kMaxEntries) continue;
    if (!is_ancestor && base_name(path).starts_with('.')) continue;
    if (!is_ancestor && try_stat(kCurrentDirectory, join(path, ".git"))) {
      queue.push_back(join(path, ".git"));
      continue;
    }
    for (const DirectoryEntry& entry : readable_entries(path, kMaxEntriesEach)) {
      ++seen;
      std::string child = join(path, entry.name);
      if (S_ISDIR(entry.type) && !is_within(start, child)) queue.push_back(std::move(child));
    }
  }
  return std::nullopt;
}

}  // namespace sys
}  // namespace cordon
