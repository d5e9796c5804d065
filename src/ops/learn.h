// The smallest policy that covers what a run used and was denied.
#pragma once

#include <vector>

#include "policy/policy_file.h"
#include "runtime/run.h"

namespace cordon {

// Of the policy that the run had, it keeps what was used or is no grant, and leaves out what other
// layers provide. What would give away credentials or the system is proposed as a comment.
std::vector<PolicyLine> propose_policy(const Policy& policy, const Place& place,
                                       const RunResult& result);

}  // namespace cordon
