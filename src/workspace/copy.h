// Copies files and trees, using reflinks where the file system has them and preserving holes.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>

#include "sys/file_copy.h"
#include "sys/files.h"

namespace cordon::workspace {

// Makes `name` a hard link to `path`, beneath `root`. Follows no symlink.
bool try_link(FdRef root, std::string_view path, FdRef to, const std::string& name);

// Copies the xattrs that the target accepts, such as ACLs. File capabilities are never copied.
void copy_attributes(FdRef from, FdRef to);
bool has_attributes(FdRef file);

// The metadata to set on a copy.
struct FileMetadata {
  mode_t mode;
  timespec modified;
  Owner owner;  // best effort: only root can change the uid
  bool with_attributes = false;

  static FileMetadata as(const Stat& status) {
    return {status.st_mode, status.st_mtim, owner_of(status), true};
  }
};

void set_metadata(FdRef entry, const FileMetadata& metadata, std::string_view subject);

// The same for a file that has just been made. Returns its status.
Stat finish_file(FdRef made, const FileMetadata& metadata, std::string_view subject);

// Copies a non-directory, whose stat result is `status`. `new_name` must not exist.
void copy_leaf(FdRef from, const std::string& name, const Stat& status, FdRef to,
               const std::string& new_name, const FileMetadata& metadata);

// Makes a regular file or a symlink, as the mode says. `name` must not exist. Returns its status.
Stat create_leaf(FdRef directory, const std::string& name, std::string_view text,
                 const FileMetadata& metadata);

// Waits until these files and directories are on the disk.
void flush_files(FdRef root, std::span<const std::string> paths);

// Recursively changes the owner of a tree that a workload wrote, unless its root has that owner.
void chown_tree(FdRef tree, Owner owner);

struct TreeCopy {
  // Returns an entry's metadata, or nullopt to skip the entry. If unset, all metadata is preserved.
  std::function<std::optional<FileMetadata>(FdRef directory, const std::string& path,
                                            const Stat& status)>
      choose;
  // Returns whether it has made the file `name` in `directory` in another way, such as by a link.
  std::function<bool(const std::string& path, const Stat& original, FdRef directory,
                     const std::string& name)>
      provide;
  // Called after each entry is copied.
  std::function<void(const std::string& path, const Stat& original, const Stat& copy)> done;
};

// Copies a file or a whole tree, in which hard links stay linked. Paths passed to `how` are
// relative to `name`, whose own path is
// "".
void copy_tree(FdRef from, const std::string& name, FdRef to, const std::string& new_name,
               const TreeCopy& how = {});

}  // namespace cordon::workspace
