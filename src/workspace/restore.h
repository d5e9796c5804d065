// Returns a tree to a saved one, in place, so that it also works while the sandbox runs. Only the
// paths that differ are written, and an interrupted restore can be repeated.
#pragma once

#include <string>
#include <vector>

#include "workspace/saved_tree.h"

namespace cordon::workspace {

struct Restored {
  std::vector<std::string> written;  // relative to the tree
  std::vector<std::string> in_use;   // left as they are, as the running sandbox has them open
};

// StagedTree::look must have run. Files get the mtimes that they had, so build tools find the tree
// as it was. What the saved tree shared with the host is left for the next refresh.
Restored restore_tree(const StagedTree& tree, const SavedTree& saved);

}  // namespace cordon::workspace
