// The user's terminal on a sandbox's shared one.
#pragma once

#include "ops/sandbox.h"
#include "state/run_ending.h"

namespace cordon::cli {

// Stays until the user detaches or the run ends, or shows how it has ended already. Returns the
// exit status.
int attach_terminal(const ops::Sandbox& sandbox, supervisor::Session::Role role);

// Prints what `cordon run` says at its end, and returns the exit status.
int print_ending(const state::RunEnding& ending);

}  // namespace cordon::cli
