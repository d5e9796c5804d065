// Reads the files that --env-file names.
#pragma once

#include <string>
#include <vector>

#include "plan/host/place.h"
#include "policy/policy.h"

namespace cordon {

// `written` may name a pipe, as a shell's <(command) does. That gives the same result each time.
std::vector<Variable> read_variable_file(const std::string& written, const Place& place);

// Whether another process would find the same at that absolute path, as it would not for a pipe.
bool is_lasting_file(const std::string& path);

}  // namespace cordon
