// What a sandbox holds beside its workspace, where `../other` leads and nothing is staged.
#pragma once

#include <string>
#include <vector>

#include "plan/host/facts.h"

namespace cordon {

// Whether the private home or the image has files in the workspace's parent directory. The facts
// must have their image.
bool find_files_beside(const Policy& policy, const Facts& facts);

// What a run has left since `time` in the private home's directories that lead to the workspace,
// by its paths inside. The home's dot files and ~/go are programs' own, and do not count.
std::vector<std::string> find_left_beside(const Plan& plan, int64_t time);

}  // namespace cordon
