// What the sandbox sees of the file system.
#pragma once

#include "plan/facts.h"
#include "plan/identity.h"
#include "plan/plan.h"

namespace cordon {

// Fills in the plan's mounts and staged trees. Its strategy must be chosen.
void plan_view(const Policy& policy, const Facts& facts, const Persona& persona, Plan& plan);

}  // namespace cordon
