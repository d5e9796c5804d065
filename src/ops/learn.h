// Proposes the smallest policy that allows what a run used and what it was denied.
#pragma once

#include <vector>

#include "policy/policy_file.h"
#include "runtime/run.h"

namespace cordon::ops {

// Keeps the settings of the run's policy that were used or that grant nothing, and omits those that
// other layers provide. A grant that would expose credentials or the system is commented out.
std::vector<policy::PolicyLine> propose_policy(const policy::Policy& policy,
                                               const plan::Place& place,
                                               const runtime::RunResult& result);

}  // namespace cordon::ops
