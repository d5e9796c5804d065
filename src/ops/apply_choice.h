// Sorts staged changes for `apply`: which are applied, which are held back, and which conflict.
#pragma once

#include <span>

#include "ops/path_filter.h"
#include "ops/sandbox.h"

namespace cordon::ops {

// Writes nothing: the result's `applied` lists the changes that the caller should apply.
ApplyResult choose_for_apply(std::span<const workspace::StagedTree> trees,
                             const workspace::ChangeSet& all, const PathFilter& filter,
                             const ApplyRequest& request);

}  // namespace cordon::ops
