// How the workspace is staged.
#pragma once

#include "plan/host/facts.h"
#include "plan/plan.h"

namespace cordon::plan {

// Sets `plan.staging` and `plan.strategy`.
void plan_staging(const policy::Policy& policy, const Facts& facts, Plan& plan);

// The layers that the stored tree number `index` keeps under this plan.
TreeLayers layers_for(size_t index, const Facts& facts, const Plan& plan);

}  // namespace cordon::plan
