// File operations for `cp`, `mcp` and `serve`, which run cordon-guest as an ordinary command in the
// sandbox.
#pragma once

#include <string>
#include <vector>

namespace cordon::guest {

bool is_file_operation(std::string_view first_argument);

// `argv` excludes the program's name. Returns the exit status.
int run_file_operation(const std::vector<std::string>& argv);

}  // namespace cordon::guest
