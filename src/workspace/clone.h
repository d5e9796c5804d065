// Copies a private tree for a fork. Where the file system has no reflinks, the
// copies of a large tree share one frozen layer, and each has only its own later changes.
#pragma once

#include <string>

#include "workspace/staged_tree.h"

namespace cordon::workspace {

// Each tree on a frozen layer has a hard link to this file of the layer, so its link count says
// whether the layer is in use.
inline constexpr const char* kHoldFile = "hold";

// Makes `storage`, whose base name must be that of the tree's own. StagedTree::look must have run.
// If `owner` is set, all of the copies belong to it.
void clone_tree(const StagedTree& tree, const std::string& storage, std::optional<Owner> owner);

// A clone of a tree on a frozen layer gets a copy of the tree's own files. If those are large, this
// makes the tree whole, so that its clones share one new layer. The sandbox must not be running.
void prepare_for_clones(const StagedTree& tree);

// Removes the frozen layers that no tree uses any more.
void sweep_frozen_layers(const std::string& layers_path);

}  // namespace cordon::workspace
