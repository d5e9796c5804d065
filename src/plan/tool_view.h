// Shows the user's toolchains.
#pragma once

#include "plan/mount_tree.h"

namespace cordon::plan {

// The private home must be in `tree` already.
void add_tools(const policy::Policy& policy, const Facts& facts, MountTree& tree);

}  // namespace cordon::plan
