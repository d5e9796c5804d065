// /workspace, where agent frameworks that use E2B's API put their files. A sandbox on the host's
// programs has a read-only root, so there it is a private directory, which lasts as the home does.
#pragma once

#include "plan/mount_tree.h"

namespace cordon::plan {

// Adds nothing if the policy shows something else there.
void add_served_volume(const policy::Policy& policy, const Facts& facts, MountTree& tree);
// Null if the plan has none.
const Mount* find_served_volume(const Plan& plan);

}  // namespace cordon::plan
