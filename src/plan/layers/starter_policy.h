// A first policy for a project, from a look at its files' names.
#pragma once

#include <string>

#include "policy/policy_file.h"

namespace cordon {

std::vector<PolicyLine> starter_lines(const std::string& workspace);
// The file's text.
std::string starter_policy(const std::vector<PolicyLine>& lines);

}  // namespace cordon
