// Sorts staged changes for `apply`: which are applied, which are held back, and which conflict.
#pragma once

#include <span>

#include "ops/apply_request.h"
#include "ops/path_filter.h"

namespace cordon::ops {

// Writes nothing: the result's `applied` lists the changes that the caller should apply.
ApplyResult choose_for_apply(std::span<const workspace::StagedTree> trees, workspace::ChangeSet all,
                             const PathFilter& filter, const ApplyRequest& request);

// Whether the conflict can be written with markers.
bool can_be_marked(const workspace::Change& change);

}  // namespace cordon::ops
