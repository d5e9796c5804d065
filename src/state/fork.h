// Forks: new sandboxes that start with a copy of another's trees, image layers, home and status.
#pragma once

#include "state/staging.h"

namespace cordon::state {

struct ForkOptions {
  bool shares = false;  // a large home and large changes to an image; see fork_layers.h
  // A running sandbox's files are not on the disk either, so a fork that starts at once need not
  // be.
  bool flushes = true;
  std::function<void()> on_copied = [] {};
  // May change the fork before anything else can use it.
  std::function<void(SandboxDirectory& fork)> adjust = [](SandboxDirectory& /*fork*/) {};
};

// The caller must hold the sandbox's lock or, for a running sandbox, have paused it.
void fork_sandbox(const StateDirectory& state, const SandboxDirectory& directory, Staging& staging,
                  const policy::SandboxName& name, const ForkOptions& options);

}  // namespace cordon::state
