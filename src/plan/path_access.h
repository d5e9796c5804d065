// The access that a plan gives to one path. Only the plan is consulted, not the files' modes.
#pragma once

#include <string>
#include <string_view>

#include "plan/plan.h"

namespace cordon::plan {

struct PathAccess {
  // "read", "write", "staged", "private", "device", "connect", "hidden", or "absent".
  std::string_view access = "absent";
  std::string place;  // the mount or hidden path that decides: this path or an ancestor
  MountReason reason;
  bool shows_host = false;  // if false, the host's file at that path is unreachable
  bool is_writable = false;
};

// What a mount lets the workload do, as a value for PathAccess::access.
std::string_view access_of(const Mount& mount, const Plan& plan);

// `path` is absolute and has no symlinks.
PathAccess access_to(std::string_view path, const Plan& plan);

// False for the fixed entries of /proc and /dev, symlinks, pins and Cordon's own files, which would
// only clutter a summary.
bool is_worth_showing(const Mount& mount);

// Every path that the plan hides, whether by a mask or by leaving it out of a staged tree.
std::vector<std::string> hidden_paths(const Plan& plan);

}  // namespace cordon::plan
