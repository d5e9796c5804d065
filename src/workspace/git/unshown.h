// A review shows the work tree, but commits and indexes may hold other versions of its files.
#pragma once

#include <span>

#include "workspace/change_set.h"

namespace cordon::workspace {

// What to do if git cannot be set up, as on a full disk: a review still lists the rest, but an
// apply must not take that for a reason to hold commits back.
enum class OnSystemError { mark_as_risky, fail };

// Fills `set.unshown`, from the tips of its branches and from its indexes. It runs git if a branch
// has moved, so it is no part of every listing.
void find_unshown_files(std::span<const StagedTree> trees, ChangeSet& set,
                        OnSystemError on_error = OnSystemError::mark_as_risky);

}  // namespace cordon::workspace
