// What a plan makes of one path. It reads the plan alone, and not the files' own modes.
#pragma once

#include <string>
#include <string_view>

#include "plan/plan.h"

namespace cordon {

struct PathAccess {
  // "read", "write", "staged", "private", "device", "connect", "hidden", or "absent".
  std::string_view access = "absent";
  std::string place;        // the path that decides it: this one, or a folder above
  std::string_view reason;  // the option, or the part of the default view
  bool shows_host = false;  // else the host's file of that name is out of reach
  bool is_writable = false;
};

// What a mount lets the workload do, in the same words.
std::string_view access_of(const Mount& mount, const Plan& plan);

// `path` is absolute and free of links.
PathAccess access_to(std::string_view path, const Plan& plan);

// The fixed furniture of /proc and /dev, links and Cordon's own files would only crowd a summary.
bool is_worth_showing(const Mount& mount);

}  // namespace cordon
