// The sandbox's environment variables.
#pragma once

#include "plan/host/facts.h"
#include "plan/identity.h"
#include "plan/plan.h"

namespace cordon::plan {

// Starts empty, then adds a few harmless variables of the caller's, those from --env-file, and
// those from --env. A later value wins.
void plan_environment(const policy::Policy& policy, const Facts& facts,
                      const WorkloadUser& workload_user, Plan& plan);

}  // namespace cordon::plan
