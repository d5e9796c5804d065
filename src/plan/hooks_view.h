// Puts the hooks through which an agent reports its turns into the private home.
#pragma once

#include "plan/mount_tree.h"

namespace cordon::plan {

// Sets Plan::hooks_directory, and adds to Plan::home_contents.
void add_agent_hooks(const policy::Policy& policy, MountTree& tree);

}  // namespace cordon::plan
