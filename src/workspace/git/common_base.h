// Keeps the bases of the files at git's merge base. The two part when the host gets some of the
// sandbox's commits other than by an apply, as from a fork or a branch, and when the sandbox aborts
// a merge that a sync began.
#pragma once

#include <string>

#include "workspace/git/repository.h"

namespace cordon::workspace {

// Of the commits from `base` to `own`, the last that the history of `hosts` has, as itself or
// replayed, along with all before it. Returns `base` if there is none.
std::string last_shared_commit(const ScratchRepository& git, const std::string& base,
                               const std::string& own, const std::string& hosts);

// Returns whether a base has changed, which outdates the surveys of all trees.
bool align_bases(Repository& repository);

}  // namespace cordon::workspace
