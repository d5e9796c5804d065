// Decides which of the layers that a fork shares with others are mounted. The rest are copied into
// the sandbox's own files before it starts.
#pragma once

#include "plan/host/facts.h"
#include "plan/plan.h"

namespace cordon::plan {

// Sets Plan::fork_layers. The plan must have its users and its view.
void plan_fork_layers(const Facts& facts, Plan& plan);

}  // namespace cordon::plan
