// Formats a plan as text, for `cordon explain`.
#pragma once

#include <string>

#include "plan/plan.h"

namespace cordon::cli {

std::string describe_plan(const plan::Plan& plan);

}  // namespace cordon::cli
