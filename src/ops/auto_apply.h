// --auto-apply: a process beside the supervisor watches the sandbox's files, and applies the safe
// changes in batches.
#pragma once

#include <span>

#include "ops/sandbox.h"

namespace cordon::ops {

// Leaves out what needs a review: risky changes, conflicts, mass deletions, rewritten or deleted
// refs, stashes, an unfinished merge, databases, new repositories, and what git ignores.
ApplyResult choose_automatically(std::span<const workspace::StagedTree> trees,
                                 workspace::ChangeSet all, const ApplyRequest& automatic);

// Applies a last batch once `run` reaches EOF. Returns the number of batches.
size_t auto_apply(const policy::SandboxName& name, FdRef run, const workspace::Notify& notify);

}  // namespace cordon::ops
