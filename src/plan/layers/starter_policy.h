// Generates a project's first policy from the names of its files.
#pragma once

#include <string>

#include "policy/policy_file.h"

namespace cordon::plan {

std::vector<policy::PolicyLine> starter_lines(const std::string& workspace);
// The text of the policy file.
std::string starter_policy(const std::vector<policy::PolicyLine>& lines);

}  // namespace cordon::plan
