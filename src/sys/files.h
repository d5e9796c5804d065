// Files and directories, relative to a directory descriptor. Where the other functions throw, the
// try_ forms return an empty value and leave errno set.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sys/fd.h"

namespace cordon {
inline namespace sys {

using Stat = struct stat;

inline constexpr FdRef kCurrentDirectory(AT_FDCWD);
inline constexpr int kOpenDirectory = O_RDONLY | O_DIRECTORY;

struct Owner {
  uid_t uid = 0;
  gid_t gid = 0;
  bool operator==(const Owner&) const = default;
};
inline Owner owner_of(const Stat& status) { return {status.st_uid, status.st_gid}; }

Fd try_open(FdRef directory, const std::string& path, int flags, mode_t mode = 0);
Fd open_file(FdRef directory, const std::string& path, int flags, mode_t mode = 0);

// These follow no symlink in any component of `path`. An empty path opens the directory itself.
Fd try_open_beneath(FdRef directory, std::string_view path, int flags, mode_t mode = 0);
Fd open_beneath(FdRef directory, std::string_view path, int flags, mode_t mode = 0);
// Resolves `path` and its symlinks as if `root` were "/", so the lookup never leaves `root`.
Fd try_open_in_root(FdRef root, std::string_view path, int flags);
Fd open_without_links(const std::string& absolute_path, int flags);

Stat stat_of(FdRef fd);
// Like lstat: describes a symlink, not its target.
std::optional<Stat> try_stat(FdRef directory, const std::string& path);
// Like try_stat, but returns nullopt only for ENOENT and ENOTDIR. Any other error throws.
std::optional<Stat> stat_entry(FdRef directory, const std::string& path);

std::optional<std::string> try_read_link(FdRef directory, const std::string& path);
std::string read_link(FdRef directory, const std::string& path);

// These read only regular files, so that a FIFO in a file's place cannot hang the caller.
std::optional<std::string> try_read_file(FdRef directory, const std::string& path);
std::string read_file(FdRef directory, const std::string& path);

// Writes `value` to an existing file in one write, as the kernel's control files require.
void write_setting(FdRef directory, const std::string& path, std::string_view value);
void create_file(FdRef directory, const std::string& name, std::string_view content, mode_t mode);
// Replaces the file atomically: readers see either the old content or the new.
void replace_file(FdRef directory, const std::string& name, std::string_view content);
// The same, and waits until the new content is on the disk. `directory` must not be O_PATH.
void replace_file_durably(FdRef directory, const std::string& name, std::string_view content);
// Succeeds if the file is not there.
void remove_file(FdRef directory, const std::string& name);

// Waits for an exclusive flock, which lasts until `file` is closed.
void lock_exclusively(FdRef file, std::string_view subject);

// Returns false if something of that name exists.
bool make_directory(FdRef directory, const std::string& name, mode_t mode);
void make_directories(const std::string& path, mode_t mode);
void set_owner(FdRef directory, const std::string& name, Owner owner);
// Also takes an O_PATH descriptor, which fchmod does not.
void set_mode(FdRef fd, mode_t mode, std::string_view subject);

struct DirectoryEntry {
  std::string name;
  mode_t type;  // S_IFREG and so on
};
// Without "." and "..", sorted by name. Reads little more than `limit` entries.
std::vector<DirectoryEntry> list_directory(FdRef directory, size_t limit = SIZE_MAX);

// Writes a private file in place. Unlike replace_file, this is not atomic, but it spares the flush
// that a rename over a file causes on some file systems.
void overwrite_file(FdRef directory, const std::string& path, std::string_view content);

inline bool is_same_file(const Stat& one, const Stat& other) {
  return one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

}  // namespace sys
}  // namespace cordon
