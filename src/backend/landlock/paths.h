// Translates the plan's mounts into Landlock rules on the host's file tree.
#pragma once

#include "confine/setup.h"

namespace cordon::backend {

// Also creates the files that mounts would provide, in the scratch directory and the private home.
std::vector<protocol::PathRule> prepare_paths(const plan::Plan& plan);

}  // namespace cordon::backend
