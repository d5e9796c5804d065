// Checks that a backend can do all that a policy asks. Both functions throw Unsupported.
#pragma once

#include "plan/host/facts.h"
#include "plan/plan.h"

namespace cordon {

void check_options_fit(const Policy& policy, const Facts& facts, const Guarantees& guarantees);
void check_view_fits(const Plan& plan);

}  // namespace cordon
