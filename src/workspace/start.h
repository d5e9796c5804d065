// Makes a sandbox's stored trees ready for a start.
#pragma once

#include <span>

#include "plan/plan.h"
#include "workspace/refresh.h"

namespace cordon::workspace {

// Adapts the trees to the plan, and refreshes them. If the sandbox `holds_changes`, paths that were
// hidden stay hidden, as those changes were made without seeing them. Throws if a path that is to
// be hidden has a change.
RefreshResult prepare_trees(std::span<StagedTree> trees, const plan::Plan& plan, bool holds_changes,
                            const CopyProgress& progress);

// Replaces the records that a power cut has damaged by empty ones, and returns whether there were
// any. Each file that differs from the host's is then in conflict.
bool reset_damaged_records(StagedTree& tree);

}  // namespace cordon::workspace
