// Making room for a mount in a folder that a workload may have written in an earlier run.
#pragma once

#include <string>

#include "plan/plan.h"
#include "sys/landlock.h"
#include "sys/mount.h"

namespace cordon {

inline constexpr uint64_t kInertMount = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV;
inline constexpr uint64_t kReadOnlyMount = kInertMount | MOUNT_ATTR_RDONLY;

// Whether it is a file or a folder that is not empty.
bool holds_data(FdRef folder, const std::string& name);

// What is in the way is moved aside. What root makes goes to the folder's owner.

// An empty folder or file, unless one is there.
void make_place(FdRef folder, const std::string& name, bool is_folder, const Plan& plan);
void place_link(FdRef folder, const std::string& name, const std::string& text, const Plan& plan);
// Leaves a file that has content.
void place_seed(FdRef folder, const Mount& seed, const Plan& plan);

// In a jail, it holds the mounts that pin directories.
inline constexpr const char* kPinsFolder = "/run/cordon/pins";

// Whether a jail makes a mount at the step's target.
bool takes_mount(const Mount& mount, const Plan& plan);

// An empty directory and an empty file, on an attached mount.
struct Blanks {
  Fd folder;
  Fd file;

  // Makes them in `place`.
  static Blanks make(FdRef place);
  // Mounts the one that fits, read-only, on `target`.
  void cover(FdRef target, std::string_view subject) const;
  // Keeps `name` in `parent` from being renamed or removed. The mounts that do so go on `place`.
  void pin(FdRef parent, std::string_view name, FdRef place, std::string_view subject) const;
};

// The Landlock rights that go with a step; nothing if it needs no rule of its own.
std::optional<Access> access_for(const Mount& mount);

// For a guest that cannot tell by its mount what covers a hidden path.
void mark_as_cover(const std::string& path);

}  // namespace cordon
