// Finds a sandbox's files next to its workspace (`../other`), where nothing is staged.
#pragma once

#include <string>
#include <vector>

#include "plan/host/facts.h"

namespace cordon::plan {

// Whether the private home or the image has files in the workspace's parent directory.
// `facts.image` must be filled in already.
bool find_files_beside(const policy::Policy& policy, const Facts& facts);

// The paths, as seen inside, that a run has written since `time` in the workspace's ancestors
// within the private home. The home's dot files and ~/go belong to programs, and do not count.
std::vector<std::string> find_left_beside(const Plan& plan, int64_t time);

}  // namespace cordon::plan
