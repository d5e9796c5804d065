// Environment variables, from a flag or a file. No message here repeats a value: it may be a key.
#pragma once

#include <string_view>
#include <vector>

#include "policy/policy.h"

namespace cordon {

// NAME or NAME=VALUE; the value is taken as it stands.
Variable parse_variable(std::string_view text);

// One NAME, NAME=VALUE or "NAME: VALUE" a line, with comments, `export` and the three kinds of
// quote that dotenv and Compose know. Nothing is expanded.
std::vector<Variable> parse_variable_file(std::string_view content, std::string_view file_name);

}  // namespace cordon
