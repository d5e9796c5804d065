#include "confine/overlay.h"

#include <sched.h>
#include <unistd.h>

#include <array>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "sys/landlock.h"
#include "sys/mount.h"
#include "sys/process.h"

namespace cordon::confine {
namespace {

// Without "volatile", unmounting would flush the whole file system that holds the upper layer.
MountOptions overlay_options(const std::vector<std::string>& lower, FdRef upper, FdRef work) {
  return {{"lowerdir", join_strings(lower, ":")},
          {"upperdir", path_of(upper)},
          {"workdir", path_of(work)},
          {"userxattr", ""},
          {"volatile", ""},
          {"index", "off"},
          {"xino", "off"}};
}

}  // namespace

// Without xino, a directory's inode number would change whenever it is evicted from the cache.
Fd make_read_only_overlay(FdRef lower, FdRef empty_directory) {
  return new_filesystem("overlay",
                        {{"lowerdir", path_of(lower) + ":" + path_of(empty_directory)},
                         {"userxattr", ""},
                         {"xino", "on"}},
                        MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_RDONLY);
}

Fd make_overlay(const std::vector<FdRef>& lower, const std::string& storage,
                const char* upper_name) {
  // Layers are named through descriptors, so no character in a path needs escaping.
  const Fd upper = open_without_links(join(storage, upper_name), O_PATH);
  const Fd work = open_without_links(join(storage, "work"), O_PATH);
  std::vector<std::string> layers;
  layers.reserve(lower.size());
  for (const FdRef layer : lower) layers.push_back(path_of(layer));
  return new_filesystem("overlay", overlay_options(layers, upper, work),
                        MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV);
}

// fsconfig takes 255 bytes for all of the layers, and mount(2) takes a page.
Fd mount_deep_overlay(const std::vector<Fd>& lower, const std::string& storage, FdRef directory,
                      const std::string& name) {
  const Fd upper = open_without_links(join(storage, "upper"), O_PATH);
  const Fd work = open_without_links(join(storage, "work"), O_PATH);
  check(chdir(std::string(parent_of(path_of(upper))).c_str()), "mount the image");
  std::vector<std::string> layers;
  layers.reserve(lower.size());
  for (const Fd& layer : lower) layers.push_back(std::to_string(layer.get()));
  std::vector<std::string> options;
  for (const auto& [key, value] : overlay_options(layers, upper, work))
    options.push_back(value.empty() ? key : fmt::format("{}={}", key, value));
  check(mount("none", join(path_of(directory), name).c_str(), "overlay", MS_NOSUID | MS_NODEV,
              join_strings(options, ",").c_str()),
        "mount overlay");
  return open_beneath(directory, name, O_PATH);
}

// Overlayfs opens its layers' files with the credentials of the process that created it, and those
// include that process's Landlock rules. Landlock forbids attaching a mount, but not creating one.
Fd make_guarded_overlay(const std::vector<FdRef>& lower, const std::string& storage,
                        const char* upper_name, const std::vector<std::string>& readable) {
  Ruleset rules = Ruleset::reading_alone();
  for (const char* name : {upper_name, "work"})
    rules.allow(open_without_links(join(storage, name), O_PATH), true, Access::read, storage);
  for (const FdRef layer : std::span(lower).first(lower.size() - 1))
    rules.allow(layer, true, Access::read, storage);
  for (const std::string& path : readable) {
    if (const Fd shared = try_open_beneath(lower.back(), path, O_PATH))
      rules.allow(shared, S_ISDIR(stat_of(shared).st_mode), Access::read, path);
  }
  Fd overlay;
  spawn_process(CLONE_FILES, [&] {
    rules.enforce();
    overlay = make_overlay(lower, storage, upper_name);
  });
  return overlay;
}

}  // namespace cordon::confine
