// Copies a private tree for a fork or a checkpoint. Where the file system has no reflinks, the
// copies of a large tree share one frozen layer, and each has only its own later changes.
#pragma once

#include <string>

#include "workspace/staged_tree.h"

namespace cordon::workspace {

// Makes `storage`, whose base name must be that of the tree's own. If `may_freeze` is false, the
// result has no frozen layer. StagedTree::look must have run.
void clone_tree(const StagedTree& tree, const std::string& storage, bool may_freeze);

// Removes the frozen layers that no tree uses any more.
void sweep_frozen_layers(const std::string& layers_path);

}  // namespace cordon::workspace
