// Shows the host's agent in an image. See protocol/agent_paths.h.
#pragma once

#include "plan/host/facts.h"
#include "plan/mount_tree.h"

namespace cordon::plan {

void add_agent_programs(const policy::Policy& policy, const Facts& facts, MountTree& tree);

// Puts the agent on PATH, and drops the image's variables that would move its files away from the
// profile's hooks and login. Call it once the environment is complete.
void plan_agent_variables(const policy::Policy& policy, const Facts& facts, Plan& plan);

}  // namespace cordon::plan
