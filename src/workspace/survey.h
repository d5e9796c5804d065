// Turns the changed entries of a tree's manifest into changes against the host's present files.
#pragma once

#include <vector>

#include "workspace/change.h"
#include "workspace/git/ref_baseline.h"
#include "workspace/staged_tree.h"

namespace cordon::workspace {

struct Survey {
  std::vector<Change> changes;  // in path order
  std::vector<RefChange> refs;
  RefBaseline ref_baseline;
  PathSet spare_directories;
};

// `workspace` is the sandbox's first tree, which may be `tree` itself. StagedTree::look must have
// run. Entries that turn out to be no change are corrected in the manifest, which is not saved.
Survey survey(const StagedTree& tree, const StagedTree& workspace);

}  // namespace cordon::workspace
