// Carries a sandbox to another backend. Its changes, home and log are on this machine whatever the
// backend, so they stay where they are.
#pragma once

#include "plan/layers.h"
#include "sandbox/run.h"
#include "sandbox/sandbox.h"

namespace cordon {

// In a sandbox's folder: the options of its last move.
inline constexpr const char* kMoveFile = "moved";

// The options that a run of this sandbox starts from. Empty unless it was moved.
std::vector<Assignment> options_of_move(const Place& place, const SandboxName& name);

// `options` name the backend. One that `create` has started is stopped, and started there with the
// policy that it had; then the result is true. `request` brings the front end's part of that.
bool move_sandbox(Sandbox& sandbox, const std::vector<Assignment>& options, RunRequest request,
                  const Notify& notify);

}  // namespace cordon
