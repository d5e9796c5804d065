// Checkpoints and forks: copies of a sandbox's staged trees, home and status. Unless noted, the
// caller must hold the sandbox's lock.
#pragma once

#include <string>
#include <vector>

#include "state/staging.h"

namespace cordon::state {

// The checkpoint in which a rollback saves the files that it replaces, until the next rollback.
inline constexpr const char* kBeforeRollback = "before-rollback";

// Oldest first. Needs no lock.
std::vector<std::string> checkpoint_labels(const SandboxDirectory& directory);

void save_checkpoint(const SandboxDirectory& directory, Staging& staging,
                     const policy::SandboxName& label);
void roll_back(SandboxDirectory& directory, Staging& staging, const policy::SandboxName& label);
// Completes a rollback that a crash interrupted.
void finish_rollback(SandboxDirectory& directory);

// Also works on a running sandbox, without the lock; the fork then looks as if its run was killed.
void fork_sandbox(const StateDirectory& state, const SandboxDirectory& directory, Staging& staging,
                  const policy::SandboxName& name);

}  // namespace cordon::state
