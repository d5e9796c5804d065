// Points one sandbox at another workspace path, wholly or not at all.
#pragma once

#include <optional>
#include <string>

#include "state/sandbox_directory.h"
#include "state/workspace_index.h"
#include "workspace/ledger.h"

namespace cordon::state {

// In place of an identity. No workspace has it, so only `cordon rebind` continues after a crash.
inline constexpr const char* kMarkedByUser = "user";

// Marks a sandbox as belonging to the directory with that identity, and no longer to its recorded
// path. This needs no lock, so it works on a running sandbox.
void mark_for_rebinding(const StateDirectory& state, const std::string& name,
                        const std::string& identity);
std::optional<std::string> rebinding_mark(const StateDirectory& state, const std::string& name);

// Whether the sandbox or a checkpoint of it stages one of `target.former_repositories`.
bool uses_former_repository(const StateDirectory& state, const std::string& name,
                            const WorkspaceRecord& target);

// Throws if the sandbox is marked, or has been rebound since it was opened.
void check_bound(const SandboxDirectory& directory);

// Rewrites the paths that a marked sandbox stores, and removes the mark. A default sandbox is also
// renamed, so `directory` is of no further use. Returns the sandbox's name. After a crash, another
// call completes the work. The caller must hold the sandbox's lock and that of the workspaces.
std::string rebind(const StateDirectory& state, const SandboxDirectory& directory,
                   const WorkspaceRecord& target, const workspace::Notify& notify);

}  // namespace cordon::state
