// Remembers the host's directories that workloads could write, as links in them are untrusted from
// then on.
#pragma once

#include "plan/host/place.h"
#include "plan/plan.h"
#include "sandbox/state/state_folder.h"

namespace cordon {

// Adds those of `plan`. When it adds one, it forgets those that are gone.
void remember_writable(const StateFolder& state, const Plan& plan);

}  // namespace cordon
