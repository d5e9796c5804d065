// A first policy for a project, from a look at its files' names.
#pragma once

#include <string>

namespace cordon {

std::string starter_policy(const std::string& workspace);

}  // namespace cordon
