// Finds ordinary-looking workspace paths that git or another tool would run, because of how the
// host is configured.
#pragma once

#include <string>

#include "workspace/manifest.h"

namespace cordon::state {

// Returns the repository's hooks directory, its included config files, and the targets of symlinks
// among its hooks or at risky names in the top directory. Paths are relative to the workspace.
workspace::PathSet find_host_hooks(const std::string& workspace);

}  // namespace cordon::state
