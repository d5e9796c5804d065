// Everything that a sandbox would change on the host.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "workspace/staged_tree.h"
#include "workspace/survey.h"

namespace cordon::workspace {

struct ChangeSet {
  std::vector<Change> changes;  // by tree, and then in path order

  std::vector<RefChange> refs;
  std::vector<ApartCheckout> apart;
  std::string git_failure;  // see Survey

  [[nodiscard]] bool empty() const { return changes.empty() && refs.empty() && apart.empty(); }
};

// `surveys` has one entry for each tree. `hooks` lists extra workspace paths that the host
// executes.
ChangeSet collect_changes(std::span<const StagedTree> trees, std::vector<Survey> surveys,
                          const PathSet& hooks);

// The path to show to the user. A git directory outside the workspace appears as ".git".
std::string shown_path(const Change& change);

std::string shown_path(const RefChange& ref);

// The index just past the changes that lie beneath changes[index].
size_t end_of_subtree(std::span<const Change> changes, size_t index);

// False for a directory that is only added or deleted along with its contents, which lists omit.
bool is_worth_listing(std::span<const Change> changes, size_t index);

}  // namespace cordon::workspace
