// Creates mount points, masks and pins, also in directories that an earlier run may have written.
#pragma once

#include <string>
#include <vector>

#include "plan/plan.h"
#include "sys/landlock.h"
#include "sys/mount.h"

namespace cordon::confine {

inline constexpr uint64_t kInertMount = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV;
inline constexpr uint64_t kReadOnlyMount = kInertMount | MOUNT_ATTR_RDONLY;

// Whether `name` is a non-empty regular file or a non-empty directory.
bool has_data(FdRef directory, const std::string& name);

// Renames the entry to NAME.displaced, so that all data that the workload wrote is kept. Only empty
// entries, special files, and symlinks like Cordon's own are deleted.
void move_aside(FdRef directory, const std::string& name);
// Renames the entry that was last moved aside back to `name`, if there is one.
void move_back(FdRef directory, const std::string& name);

// The next four functions move aside whatever is in the way. As root, they give what they create
// to the directory's owner.

// Creates an empty directory or file, unless one exists.
void make_mount_point(FdRef directory, const std::string& name, bool is_directory,
                      const plan::Plan& plan);
// Opens the directory `path` beneath `top`, creating each part if needed.
Fd make_directories_in(FdRef top, std::string_view path, const plan::Plan& plan);
void place_link(FdRef directory, const std::string& name, const std::string& text,
                const plan::Plan& plan);
// Keeps an existing file that has content.
void place_seed(FdRef directory, const plan::Mount& seed, const plan::Plan& plan);

// Creates the files of Mount::Kind::file. Long ones with the same content share an inode if they
// can.
class FileMaker {
 public:
  void create(FdRef directory, const std::string& name, const plan::Mount& mount);

 private:
  struct Made {
    const plan::Mount* mount;
    Fd directory;
    std::string name;
  };
  std::vector<Made> long_files_;
};

// In a jail, the directory for the mounts that implement pins.
inline constexpr const char* kPinsDirectory = "/run/cordon/pins";

// Whether a jail creates an actual mount at `mount.target`.
bool takes_mount(const plan::Mount& mount, const plan::Plan& plan);

// An empty directory and an empty file, on an attached mount.
struct EmptyNodes {
  Fd directory;
  Fd file;

  // Creates both in `place`.
  static EmptyNodes make(FdRef place);
  // Mounts the one of matching type on `target`, read-only.
  void cover(FdRef target, std::string_view subject) const;
  // Keeps `name` in `parent` from being renamed or removed. The helper mounts go on `place`.
  void pin(FdRef parent, std::string_view name, FdRef place, std::string_view subject) const;
};

// The Landlock access for a mount; nullopt if it needs no rule of its own.
std::optional<Access> access_for(const plan::Mount& mount);

// Sets the mtime kMaskMtime, for a guest that cannot recognize a mask by its mount.
void mark_as_mask(const std::string& path);

}  // namespace cordon::confine
