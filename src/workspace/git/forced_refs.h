// `apply --force` takes the sandbox's version of a file, but never moves or deletes a ref in a way
// that would drop what the user has done to it.
#pragma once

#include <optional>

#include "workspace/change_set.h"

namespace cordon {

// Whether forcing the ref would drop a value that the sandbox never saw.
bool would_drop_host_value(const RefChange& ref);

// Whether `change` is the ref's reflog, which for the stash is the list of stashes.
bool is_log_of(const Change& change, const RefChange& ref);

// A new branch for the commits of a branch, or a detached HEAD, that is held back. Its name has the
// start of its commit's id. Nothing for any other ref, or if the host has a branch of that name.
std::optional<RefChange> side_branch_for(const RefChange& ref, const StagedTree& tree);

}  // namespace cordon
