#include "confine/overlay.h"

#include <array>

#include "base/error.h"
#include "base/path.h"
#include "sys/mount.h"

namespace cordon::confine {
namespace {

// Makes `path` and the directories above it, and lists those that are new, outermost first.
Fd make_parents(FdRef layer, std::string_view path, std::vector<std::string>& made) {
  if (Fd existing = try_open_beneath(layer, path, O_PATH)) return existing;
  const Fd above = make_parents(layer, parent_of(path), made);
  make_directory(above, std::string(base_name(path)), 0700);
  made.emplace_back(path);
  return open_beneath(above, base_name(path), O_PATH);
}

}  // namespace

Fd make_hiding_layer(FdRef lower, const std::vector<std::string>& hidden, Owner workload) {
  Fd layer = new_filesystem("tmpfs", {}, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV);
  std::vector<std::string> directories;
  for (const std::string& path : hidden) {
    const Fd directory = make_parents(layer, parent_of(path), directories);
    check(mknodat(directory.get(), std::string(base_name(path)).c_str(), S_IFCHR, 0), "hide {}",
          path);
  }
  // Overlayfs takes a directory's metadata from its topmost layer, so copy the real one's.
  for (const std::string& path : directories) {
    const Fd real = try_open_beneath(lower, path, O_PATH);
    if (!real) continue;
    const Stat status = stat_of(real);
    const Fd directory = open_beneath(layer, path, kOpenDirectory);
    const std::array<timespec, 2> times = {status.st_atim, status.st_mtim};
    futimens(directory.get(), times.data());
    set_owner(directory, "", workload);
    set_mode(directory, status.st_mode, path);
  }
  return layer;
}

// Without xino, a directory's inode number would change whenever it is evicted from the cache.
Fd make_read_only_overlay(FdRef lower, FdRef empty_directory) {
  return new_filesystem("overlay",
                        {{"lowerdir", path_of(lower) + ":" + path_of(empty_directory)},
                         {"userxattr", ""},
                         {"xino", "on"}},
                        MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_RDONLY);
}

Fd make_overlay(FdRef lower, const Fd& hiding, const std::string& storage) {
  // Layers are named through descriptors, so no character in a path needs escaping.
  const Fd upper = open_without_links(join(storage, "upper"), O_PATH);
  const Fd work = open_without_links(join(storage, "work"), O_PATH);
  // Without "volatile", unmounting would flush the whole file system that holds the upper layer.
  return new_filesystem("overlay",
                        {{"lowerdir", (hiding ? path_of(hiding) + ":" : "") + path_of(lower)},
                         {"upperdir", path_of(upper)},
                         {"workdir", path_of(work)},
                         {"userxattr", ""},
                         {"volatile", ""},
                         {"index", "off"},
                         {"xino", "off"}},
                        MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV);
}

}  // namespace cordon::confine
