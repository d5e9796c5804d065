// Compares a sandbox's workspace with one of its checkpoints, or with another sandbox.
#pragma once

#include <functional>

#include "workspace/change_set.h"

namespace cordon::workspace {

// The workspace that is shown as the old side.
struct OtherTree {
  Manifest& manifest;
  std::function<Fd(const std::string& path)> open;  // as TreeReader::open
};

// Leaves out git's own files, and the paths that neither side has written, which differ only by
// the host's edits. StagedTree::look must have run. Each change's `before` is the other side's.
ChangeSet compare_trees(const OtherTree& other, const StagedTree& tree);

}  // namespace cordon::workspace
