// After an apply, what the sandbox had is the base of its later changes. Where the host has got
// something else, such as a merge or replayed commits, the next refresh brings that in.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "workspace/change_set.h"
#include "workspace/step_builder.h"

namespace cordon::workspace {

class NewBases {
 public:
  // Reads the sandbox's files, so it comes before a running sandbox may go on. See ApplyJob for
  // `git_state_except`.
  NewBases(std::span<const StagedTree> trees, const ChangeSet& applied,
           std::optional<std::span<const Change>> git_state_except);

  // For each change that the transaction has written.
  void note_placed(const Change& change, const StepBuilder::Built& built);
  // `skipped` are the shown paths that the transaction has left out.
  void commit(const PathSet& skipped);

 private:
  std::span<const StagedTree> trees_;
  std::vector<TreeReader> host_;
  std::vector<std::map<std::string, ManifestEntry, PathOrder>> entries_;  // for each tree
  bool takes_git_state_;
  std::string new_directory_;  // the last one that was placed
};

}  // namespace cordon::workspace
