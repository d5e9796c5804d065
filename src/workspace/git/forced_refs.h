// `apply --force` overwrites the host's files, but never moves or deletes a ref if that would lose
// the user's changes to it.
#pragma once

#include <optional>

#include "workspace/change_set.h"

namespace cordon::workspace {

// Whether forcing the ref would drop a value that the sandbox never saw.
bool would_drop_host_value(const RefChange& ref);

// Whether `change` is the ref's reflog. For refs/stash, the reflog is the list of stashes.
bool is_log_of(const Change& change, const RefChange& ref);

// Returns a new branch, NAME-cordon-ID, for the commits of a held-back branch or detached HEAD.
// Returns nullopt for other refs, or if the host already has that branch.
std::optional<RefChange> side_branch_for(const RefChange& ref, const StagedTree& tree,
                                         const GitPlace& place);

}  // namespace cordon::workspace
