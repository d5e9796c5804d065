// The git configuration that is generated for the sandbox.
#pragma once

#include "plan/mount_tree.h"

namespace cordon::plan {

// Also fills in Plan::git. Comes after the hidden paths and the seeds.
void add_git_settings(const policy::Policy& policy, const Facts& facts, MountTree& tree);

}  // namespace cordon::plan
