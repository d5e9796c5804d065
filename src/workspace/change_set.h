// All that a sandbox would change on the host, whatever strategy holds it.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "workspace/staged_tree.h"

namespace cordon {

struct ChangeSet {
  std::vector<Change> changes;  // by tree, and then in path order

  std::vector<RefChange> refs;

  [[nodiscard]] bool empty() const { return changes.empty() && refs.empty(); }
};

// One survey for each tree. `hooks` are further paths in the workspace that the host runs.
ChangeSet collect_changes(std::span<const StagedTree> trees, std::span<const Survey> surveys,
                          const PathSet& hooks);

// The path as a user sees it. A git folder outside the workspace appears as ".git".
std::string shown_path(const Change& change);

std::string shown_path(const RefChange& ref);

// The index just past the changes that lie beneath changes[index].
size_t end_of_subtree(std::span<const Change> changes, size_t index);

// Whether a list should name it: a folder that only comes or goes with its content need not be.
bool is_worth_listing(std::span<const Change> changes, size_t index);

}  // namespace cordon
