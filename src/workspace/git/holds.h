// A host commit or checkout changes git's state and the work tree together, so it must reach a
// sandbox whole or not at all. It waits while the sandbox has commits, a branch or an index of its
// own, or has changed one of the same files.
#pragma once

#include <span>

#include "workspace/arrival.h"
#include "workspace/git/locks.h"
#include "workspace/versions.h"

namespace cordon::workspace {

// The git directory, relative to the tree, whose refs, index or operation in progress `path` is a
// part of. Objects, hooks and settings do not depend on those. Submodules count as part of the
// repository around them.
std::optional<std::string_view> repository_of_state(const StagedTree& tree, std::string_view path);

// One tree's part in a refresh.
struct TreeArrivals {
  const StagedTree& tree;
  Versions& versions;
  Arrivals& arrivals;
  GitLocks& locks;
};

// The git directories, relative to the tree, whose state the host has changed.
PathSet find_moved_repositories(const TreeArrivals& each);

// Makes the held arrivals wait. The first tree is the workspace. StagedTree::look must have run on
// the moved repositories, and each arrival must have the action that it would get by itself.
// Returns whether anything was held. In a running sandbox, what may arrive is locked.
bool hold_git_changes(std::span<const TreeArrivals> trees);

}  // namespace cordon::workspace
