// A plan in words.
#pragma once

#include <string>
#include <vector>

#include "plan/plan.h"

namespace cordon {

std::string describe_plan(const Plan& plan);

// What a mount lets the workload do: "read", "write", "staged", "private", "hidden" and so on.
std::string_view access_of(const Mount& mount, const Plan& plan);

struct NamedLimit {
  const char* name;
  Limit limit;
  std::string text;
};
std::vector<NamedLimit> list_limits(const LimitPlan& limits);

}  // namespace cordon
