// Formats a plan as text, for `cordon explain`.
#pragma once

#include <string>

#include "plan/plan.h"

namespace cordon {

std::string describe_plan(const Plan& plan);

}  // namespace cordon
