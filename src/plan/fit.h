// Checks that a backend can do all that a policy asks. Both functions throw Unsupported.
#pragma once

#include "plan/host/facts.h"
#include "plan/plan.h"

namespace cordon::plan {

void check_options_fit(const policy::Policy& policy, const Facts& facts,
                       const BackendSpec& backend);
void check_view_fits(const Plan& plan);

// Whether the backend can run an image from the local store or, if not `is_stored`, one that a
// remote engine pulls.
bool can_run_image(const BackendSpec& backend, bool is_stored);

}  // namespace cordon::plan
