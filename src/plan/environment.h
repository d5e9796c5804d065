// The sandbox's environment variables.
#pragma once

#include "plan/host/facts.h"
#include "plan/identity.h"
#include "plan/plan.h"

namespace cordon {

// Starts empty, then takes a few harmless variables, then the files', then the policy's own.
void plan_environment(const Policy& policy, const Facts& facts, const Persona& persona, Plan& plan);

}  // namespace cordon
