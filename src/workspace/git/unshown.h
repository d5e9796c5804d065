// A review shows the work tree, but commits and indexes may hold other versions of its files.
#pragma once

#include <span>

#include "workspace/change_set.h"

namespace cordon::workspace {

// Fills `set.unshown`, from the tips of its branches and from its indexes. It runs git if a branch
// has moved, so it is no part of every listing.
void find_unshown_files(std::span<const StagedTree> trees, ChangeSet& set);

}  // namespace cordon::workspace
