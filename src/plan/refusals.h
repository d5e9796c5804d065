// What to try next when the host refuses a facility during a start.
#pragma once

#include <optional>
#include <string>

#include "plan/host/facts.h"
#include "plan/plan.h"
#include "sys/refusal.h"

namespace cordon::plan {

// Adds the refusal to `facts`, so that the next plan does without the facility. `plan` is the one
// that failed. Returns a notice for the user, if the change needs one. Throws the refusal as a
// plain Error if there is no fallback, or if the facts already ruled the facility out.
std::optional<std::string> record_refusal(const Refusal& refusal, const Plan& plan, Facts& facts);

}  // namespace cordon::plan
