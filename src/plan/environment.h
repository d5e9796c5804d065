// The sandbox's environment variables.
#pragma once

#include "plan/facts.h"
#include "plan/plan.h"

namespace cordon {

// Starts empty, then takes a few harmless variables, then the files', then the policy's own.
void plan_environment(const Policy& policy, const Facts& facts, Plan& plan);

}  // namespace cordon
