// Parses environment variables from a flag or a file. Errors never echo a value, which may be a
// secret.
#pragma once

#include <string_view>
#include <vector>

#include "policy/policy.h"

namespace cordon::policy {

// Whether a shell takes `text` for a variable's name.
bool is_variable_name(std::string_view text);

// Parses NAME or NAME=VALUE. The value is taken literally.
Variable parse_variable(std::string_view text);

// One NAME, NAME=VALUE or "NAME: VALUE" a line, with comments, `export` and the three kinds of
// quote that dotenv and Compose know. Nothing is expanded.
std::vector<Variable> parse_variable_file(std::string_view content, std::string_view file_name);

}  // namespace cordon::policy
