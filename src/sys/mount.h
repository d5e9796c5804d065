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

// A key with an empty value is a flag.
using MountOptions = std::vector<std::pair<const char*, std::string>>;

// These two return a mount that is not attached anywhere yet. `attributes` are MOUNT_ATTR_ flags.
Fd new_filesystem(const char* type, const MountOptions& options, uint64_t attributes);
Fd clone_mounts(FdRef source, uint64_t attributes, std::string_view subject);

// Adds flags to one mount. Flags are never cleared: the kernel locks the inherited ones.
void restrict_mount(FdRef mount, uint64_t attributes, std::string_view subject);

// Makes a detached mount show owners as `user_namespace` maps them. False, with errno set, if the
// file system cannot.
bool try_shift_owners(FdRef mount, FdRef user_namespace);

// Onto `name` in `folder`, or with an empty name onto `folder` itself. A link is not followed.
void attach_mount(FdRef mount, FdRef folder, const std::string& name, std::string_view subject);

// Makes a read-only overlay forget the entries that nothing uses, so that it looks them up again.
void refresh_overlay(FdRef overlay);

// No mount made here reaches the host, and none that the host makes later arrives here.
void isolate_mounts();

// Makes `root` the root and the current folder, and drops every other mount.
void pivot_into(FdRef root);

struct MountedFilesystem {
  std::string root;  // the part of the file system that is mounted
  std::string point;
  std::string type;
  std::string options;  // the file system's
  bool is_read_only = false;
  uint64_t id = 0;
  uint64_t parent = 0;
};
std::vector<MountedFilesystem> parse_mount_table(std::string_view mountinfo);
// The caller's own.
std::vector<MountedFilesystem> read_mount_table();

// Whether the mount that holds `path` is. Throws if that cannot be reached.
bool is_mounted_read_only(const std::string& path);

}  // namespace cordon
