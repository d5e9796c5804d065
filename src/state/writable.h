// Remembers the host's directories that workloads could write, as links in them are untrusted from
// then on, and the files that policies were read from, as every later run must guard them.
#pragma once

#include "plan/host/place.h"
#include "plan/plan.h"
#include "state/state_folder.h"

namespace cordon {

// When it adds a path, it forgets those that are gone.
void remember_paths(const StateFolder& state, const Plan& plan, const Policy& policy,
                    const Place& place);

}  // namespace cordon
