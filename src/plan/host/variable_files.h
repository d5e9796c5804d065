// Reads the files that --env-file names.
#pragma once

#include <string>
#include <vector>

#include "plan/host/place.h"
#include "policy/policy.h"

namespace cordon::plan {

// `written` may name a pipe, as a shell's <(command) does. A pipe's content is cached, so repeated
// calls give the same result.
std::vector<policy::Variable> read_variable_file(const std::string& written, const Place& place);

// Whether another process could read the same content from this absolute path. False for a pipe.
bool is_lasting_file(const std::string& path);

}  // namespace cordon::plan
