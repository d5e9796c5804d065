// Carries a sandbox to another backend. Its changes, home and log are on this machine whatever the
// backend, so they stay where they are.
#pragma once

#include "plan/layers/layers.h"
#include "runtime/run.h"
#include "ops/sandbox.h"

namespace cordon {

// `options` name the backend. One that `create` has started is stopped, and started there with the
// policy that it had; then the result is true. `request` brings the front end's part of that.
// `dropped` names options that it no longer has.
bool move_sandbox(Sandbox& sandbox, const std::vector<Assignment>& options,
                  const std::vector<std::string>& dropped, RunRequest request,
                  const Notify& notify);

}  // namespace cordon
