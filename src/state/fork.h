// Forks: new sandboxes that start with a copy of another's trees, image layers, home and status.
#pragma once

#include "state/staging.h"

namespace cordon::state {

// The caller must hold the sandbox's lock or, for a running sandbox, have paused it. `adjust` may
// change the fork before anything else can use it.
void fork_sandbox(const StateDirectory& state, const SandboxDirectory& directory, Staging& staging,
                  const policy::SandboxName& name, const std::function<void()>& on_copied,
                  const std::function<void(SandboxDirectory& fork)>& adjust);

}  // namespace cordon::state
