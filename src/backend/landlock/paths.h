// The plan's file tree, as rules on the host's own.
#pragma once

#include "confine/setup.h"

namespace cordon {

// Also makes the files that a mount would otherwise bring, in the scratch folder and the private
// home.
std::vector<PathRule> prepare_paths(const Plan& plan);

}  // namespace cordon
