// A clone or a copy of a private tree's repository inherits the alternate that leads to the host's
// objects. Outside a sandbox it would have had objects of its own, and it needs them once applied.
#pragma once

#include "workspace/staged_tree.h"

namespace cordon::workspace {

// Copies the host's objects of `lender` into each such repository in `tree`, and removes its
// alternate. Returns whether there was one. The sandbox must not be running, and StagedTree::look
// must have run.
bool give_borrowers_their_objects(const StagedTree& tree, const StagedTree& lender);

}  // namespace cordon::workspace
