// Writes the chosen changes to the host, in one transaction, and makes them the sandbox's new base.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "workspace/change_set.h"
#include "workspace/ledger.h"
#include "workspace/step_builder.h"

namespace cordon::workspace {

struct ApplyJob {
  std::string sandbox;
  std::string summary;  // for `undo`
  // The changes stay the sandbox's own, as they do not reach the work tree.
  bool keeps_staged = false;
  // Unless it is empty, all of git's state is applied but for these changes.
  std::optional<std::span<const Change>> git_state_except;
  // The workspace's directories whose deletion counts as applied; see Change::keeps_directory.
  std::span<const std::string> kept_directories;
  Progress progress = [](size_t, size_t) {};
  // Called once the sandbox's files have been read.
  std::function<void()> on_read = [] {};
};

// `chosen` must be self-contained, as select_changes makes it. A change with a Merge and content is
// written where the host has moved the file. Throws HostChanged or SandboxChanged, with nothing
// written, if either side no longer matches. Returns the paths that were left out because the host
// changed them at the last moment. The manifests are edited, and not saved.
std::vector<std::string> apply_changes(Ledger& ledger, std::span<const StagedTree> trees,
                                       const ChangeSet& chosen, const ApplyJob& job);

}  // namespace cordon::workspace
