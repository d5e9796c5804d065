// The descriptor-based mount calls, and the table of mounts.
#pragma once

#include <sys/mount.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sys/fd.h"

namespace cordon {
inline namespace sys {

// A key with an empty value is a flag.
using MountOptions = std::vector<std::pair<const char*, std::string>>;

// These two return a mount that is not attached anywhere yet. `attributes` are MOUNT_ATTR_ flags.
Fd new_filesystem(const char* type, const MountOptions& options, uint64_t attributes);
Fd clone_mounts(FdRef source, uint64_t attributes, std::string_view subject);

// Adds flags to one mount. Flags are never cleared: the kernel locks the inherited ones.
void restrict_mount(FdRef mount, uint64_t attributes, std::string_view subject);

// Makes a detached mount an idmapped mount for `user_namespace`. Returns false, with errno set, if
// the file system does not support that.
bool try_idmap_mount(FdRef mount, FdRef user_namespace);

// Attaches `mount` at `name` in the directory, or on the directory itself if `name` is empty. A
// symlink is not followed.
void attach_mount(FdRef mount, FdRef directory, const std::string& name, std::string_view subject);

// Makes an overlay drop its unused dentries, so that it looks those names up again.
void refresh_overlay(FdRef overlay, bool is_read_only);
// Joins the mount namespace of a process, and the user namespace that owns it. Returns false, with
// errno set, if that is not permitted.
bool try_join_mounts(pid_t process);

// Makes all mounts private, so that no mount propagates to or from the host.
void isolate_mounts();

// Makes `root` the root and the current directory, and drops every other mount.
void pivot_into(FdRef root);

struct MountedFilesystem {
  std::string root;  // the part of the file system that is mounted
  std::string point;
  std::string type;
  std::string options;  // the superblock's options, not the mount's
  bool is_read_only = false;
  uint64_t id = 0;
  uint64_t parent = 0;
};
std::vector<MountedFilesystem> parse_mount_table(std::string_view mountinfo);
// Reads /proc/self/mountinfo.
std::vector<MountedFilesystem> read_mount_table();

// Whether the mount that contains `path` is read-only. Throws if `path` is not accessible.
bool is_mounted_read_only(const std::string& path);

// The id of the mount that an open file is on.
uint64_t mount_id_of(FdRef file);

}  // namespace sys
}  // namespace cordon
