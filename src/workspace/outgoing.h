// Some files of a private tree hold text that is valid only inside: placeholders, and the path of
// git's shared objects. This gives their changes the content that the host needs.
#pragma once

#include <vector>

#include "workspace/change.h"
#include "workspace/versions.h"

namespace cordon::workspace {

// Sets Change::content, and marks the changes that would lose a real value as risky or in conflict.
// Drops a change that turns out to be none.
void restore_real_content(const StagedTree& tree, Versions& versions, std::vector<Change>& changes);

}  // namespace cordon::workspace
