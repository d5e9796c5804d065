// How the workspace is staged.
#pragma once

#include "plan/host/facts.h"
#include "plan/plan.h"

namespace cordon::plan {

// The patterns of --hide or --show as a Screening has them. A relative pattern with a slash applies
// both to the workspace and to the current directory.
std::vector<std::string> anchored_patterns(const std::vector<std::string>& written,
                                           const Place& place);

// Sets `plan.staging` and `plan.strategy`.
void plan_staging(const policy::Policy& policy, const Facts& facts, Plan& plan);

// The layers that the stored tree number `index` keeps under this plan.
TreeLayers layers_for(size_t index, const Facts& facts, const Plan& plan);

}  // namespace cordon::plan
