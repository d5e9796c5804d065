// A plan in words.
#pragma once

#include <string>

#include "plan/plan.h"

namespace cordon {

std::string describe_plan(const Plan& plan);

}  // namespace cordon
