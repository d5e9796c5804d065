// Decides what an apply takes, what it holds back, and what stops it.
#pragma once

#include <span>

#include "ops/path_filter.h"
#include "ops/sandbox.h"

namespace cordon {

// Writes nothing. The result's `applied` is what is to be applied.
ApplyResult choose_for_apply(std::span<const StagedTree> trees, const ChangeSet& all,
                             const PathFilter& filter, const ApplyRequest& request);

}  // namespace cordon
