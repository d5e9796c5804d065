// Chooses the directories that a start shares with the host, because copying them would pass
// --copy-limit.
#pragma once

#include "workspace/arrival.h"
#include "workspace/screen.h"
#include "workspace/staged_tree.h"

namespace cordon::workspace {

// What a copy of the arrivals would take, in bytes.
uint64_t cost_of_copying(const Arrivals& arrivals);

// Turns copies of whole new directories into shares, until the rest costs at most `limit` or
// nothing more can be shared. Git-ignored directories go first, and the largest first. Adds them to
// the manifest's layers.
void share_largest(const StagedTree& tree, const Screen& screen, Arrivals& arrivals,
                   uint64_t limit);

}  // namespace cordon::workspace
