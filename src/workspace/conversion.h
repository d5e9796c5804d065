// Turns what an overlay holds into a whole copy, for a backend that has no overlay.
#pragma once

#include "workspace/staged_tree.h"

namespace cordon {

// The copy has the same changes, with the same conflicts. The tree in `storage` must be settled,
// and is replaced in one step.
void convert_to_copy(const std::string& storage, Owner owner);

}  // namespace cordon
