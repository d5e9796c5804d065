// Generates the JSON Schema of policy files from the table of settings.
#pragma once

#include <string>

namespace cordon::cli {

std::string policy_schema_json();

}  // namespace cordon::cli
