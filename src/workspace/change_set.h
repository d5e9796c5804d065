// Everything that a sandbox would change on the host.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "workspace/staged_tree.h"
#include "workspace/survey.h"

namespace cordon::workspace {

// A file of which a commit or an index has a new version that the work tree does not have.
struct UnshownFile {
  std::string path;
  std::string place;  // a branch, "HEAD" or "the index"
  std::string_view risk;
};

struct ChangeSet {
  std::vector<Change> changes;  // by tree, and then in path order

  std::vector<RefChange> refs;
  std::vector<ApartCheckout> apart;
  std::string git_failure;  // see Survey
  PathSet lowered_hooks;    // see collect_changes; in lower case, as some file systems ignore case
  std::vector<UnshownFile> unshown;  // empty until find_unshown_files; the risky ones come first

  [[nodiscard]] bool empty() const {
    return changes.empty() && refs.empty() && apart.empty() && unshown.empty();
  }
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
