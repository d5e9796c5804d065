// The JSON Schema of a policy file, from the table of settings.
#pragma once

#include <string>

namespace cordon {

std::string policy_schema_json();

}  // namespace cordon
