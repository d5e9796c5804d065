// Shows the host's agent in an image. See protocol/agent_paths.h.
#pragma once

#include "plan/host/facts.h"
#include "plan/mount_tree.h"

namespace cordon::plan {

void add_agent_programs(const policy::Policy& policy, const Facts& facts, MountTree& tree);

// Call it once the environment is complete, as any layer may replace PATH.
void put_agent_on_path(Plan& plan);

}  // namespace cordon::plan
