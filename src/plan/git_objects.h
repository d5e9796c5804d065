// Shows git's objects read-only, so that a private tree needs no copy of them.
#pragma once

#include "plan/pins.h"

namespace cordon::plan {

// Adds the mounts for the repository's own objects and for its alternates, and sets
// StagedTreePlan::alternate. `plan.trees` must be complete.
void add_git_objects(const Facts& facts, Plan& plan, MountsByTarget& mounts);

}  // namespace cordon::plan
