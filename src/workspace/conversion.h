// Converts a staged overlay into a full copy, for backends without overlayfs.
#pragma once

#include "workspace/staged_tree.h"

namespace cordon::workspace {

// The copy has the same changes and conflicts as the overlay, which it replaces atomically.
// StagedTree::settle must have run on the tree in `storage`.
void convert_to_copy(const std::string& storage, Owner owner);

}  // namespace cordon::workspace
