// Ordinary-looking paths that the host's own set-up makes git or another tool run.
#pragma once

#include <string>

#include "workspace/baseline.h"

namespace cordon {

// The repository's hooks folder and included config files, and the targets of links among its hooks
// or at risky names in the top folder. Relative to the workspace.
PathSet find_host_hooks(const std::string& workspace);

}  // namespace cordon
