// Records the host directories that workloads could write, because symlinks in them are untrusted
// from then on, and the files that policies were read from, because every later run must guard
// them.
#pragma once

#include "plan/host/place.h"
#include "plan/plan.h"
#include "state/state_directory.h"

namespace cordon::state {

// Whenever it records a new path, it also drops the recorded paths that no longer exist.
void remember_paths(const StateDirectory& state, const plan::Plan& plan,
                    const policy::Policy& policy, const plan::Place& place);

// Records the paths within `from` again, as they are now that it has been renamed to `to`.
void remember_moved_paths(const StateDirectory& state, const std::string& from,
                          const std::string& to);

}  // namespace cordon::state
