// Finds the files that decide what a start grants or hides, or what it runs on the host.
#pragma once

#include <vector>

#include "plan/host/place.h"
#include "policy/policy.h"

namespace cordon {

// They include the directory of the user's settings, whether it exists or not, and the files of
// other runs that lie in the workspace or in `writable`.
std::vector<ResolvedPath> find_policy_files(const Policy& policy, const Place& place,
                                            const std::vector<ResolvedPath>& writable);

// The regular files that secrets are read from, by their absolute paths.
std::vector<std::string> secret_files(const Policy& policy, const Place& place);

}  // namespace cordon
