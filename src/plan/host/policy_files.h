// Finds the files that decide what a run grants or hides, or what it executes on the host.
#pragma once

#include <vector>

#include "plan/host/place.h"
#include "policy/policy.h"
#include "plan/host/hidden.h"

namespace cordon::plan {

// The result includes the user's settings directory, whether it exists or not, and the policy files
// of other runs that lie in the workspace or in `writable`.
std::vector<ResolvedPath> find_policy_files(const policy::Policy& policy, const Place& place,
                                            const std::vector<ResolvedPath>& writable);

// The regular files that secrets are read from, by their absolute paths.
std::vector<std::string> secret_files(const policy::Policy& policy, const Place& place);

// What a build of `project` may not read: the matches of --hide, and every file of a secret.
HiddenPaths find_withheld(policy::Policy policy, const std::string& project, const Place& place);

}  // namespace cordon::plan
