// Keeps sandboxes and undo data with their project when its directory is moved or replaced.
//
// Everything is stored under the workspace's path, and the index says which directory that path
// stood for. A move takes three steps, and the next command repeats any that a crash interrupted:
//
//   1. The directory's record gets the new path, and keeps the old one as a former path.
//   2. The journals of the former path are rewritten, and its sandboxes are marked. From here on,
//      another project may use that path.
//   3. Each marked sandbox is rebound. A running one stays marked until it has stopped.
//
// Trust in cordon.toml is not carried over, as its relative paths mean other things in a new place.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "state/sandbox_directory.h"
#include "workspace/ledger.h"

namespace cordon::state {

// Brings the sandboxes of the directory at `path` to that path, and takes those of any other
// directory away from it. `name` is the sandbox that the caller will open, if not the default one.
// Reads one record if nothing has moved. The caller must not hold the ledger, or a sandbox's lock
// for an edit.
void follow_workspace(const StateDirectory& state, const std::string& path,
                      const std::optional<policy::SandboxName>& name,
                      const workspace::Notify& notify);
// The same, for the workspace of the sandbox `name`.
void follow_sandbox(const StateDirectory& state, const policy::SandboxName& name,
                    const workspace::Notify& notify);
// The same, for the workspace of every sandbox. Failures are only reported.
void follow_all_workspaces(const StateDirectory& state, const workspace::Notify& notify);

// The workspace's default sandbox, which keeps its old name if it has been running since the move.
// Returns nullopt if there is none.
std::optional<SandboxDirectory> open_default_sandbox(const StateDirectory& state,
                                                     const std::string& path);

// Gives the sandbox to the workspace at `path` on the user's word. Returns its new name.
std::string rebind_to(const StateDirectory& state, const policy::SandboxName& name,
                      const std::string& path, const workspace::Notify& notify);

// If the sandbox's workspace no longer exists, says so, and how to reach the sandbox's work.
std::optional<std::string> explain_lost_workspace(const SandboxDirectory& directory);
// Throws if the sandbox stages a repository that has moved to an unknown place.
void check_repository_found(const SandboxDirectory& directory);
// Reports sandboxes with work that have lost their workspace, which may be the project at `path`.
void report_orphans(const StateDirectory& state, const std::string& path,
                    const workspace::Notify& notify);

// For a new sandbox. The first one of a workspace records its identity, and reports orphans.
void record_workspace(const StateDirectory& state, const std::string& path,
                      const workspace::Notify& notify);
// These remove the record of a workspace that has neither a sandbox nor undo data.
void forget_workspace_if_unused(const StateDirectory& state, const std::string& path);
void forget_unused_workspaces(const StateDirectory& state);

}  // namespace cordon::state
