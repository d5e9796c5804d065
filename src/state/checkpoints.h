// Copies of a sandbox's files: its staged trees, its home and its status. All need a claim on it.
#pragma once

#include <string>
#include <vector>

#include "state/staging.h"

namespace cordon {

// Where a rollback keeps what it replaces, until the next one.
inline constexpr const char* kBeforeRollback = "before-rollback";

// Oldest first. Needs no claim.
std::vector<std::string> checkpoint_labels(const SandboxFolder& folder);

void save_checkpoint(const SandboxFolder& folder, Staging& staging, const SandboxName& label);
void roll_back(SandboxFolder& folder, Staging& staging, const SandboxName& label);
// Completes a rollback that a crash interrupted.
void finish_rollback(SandboxFolder& folder);

// Of a running sandbox too, and then needs no claim. The fork is as a killed run would leave it.
void fork_sandbox(const StateFolder& state, const SandboxFolder& folder, Staging& staging,
                  const SandboxName& name);

}  // namespace cordon
