// Files and variables from which ordinary programs learn their terminal, their limits and the keys
// of SSH servers.
#pragma once

#include "plan/mount_tree.h"

namespace cordon::plan {

// Comes after the private home and Cordon's own directory.
void add_desktop(const policy::Policy& policy, const Facts& facts, MountTree& tree);

}  // namespace cordon::plan
