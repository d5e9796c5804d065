// A repository that the host has too is merged by meaning, not as files: objects are only added,
// references move one by one, and git's notes to itself give way to the host's.
#pragma once

#include "workspace/staged_tree.h"

namespace cordon {

// Marks git's own files among the survey's changes, drops those that mean nothing, and turns the
// changes to references into `refs`.
void merge_git(const StagedTree& tree, const RunStart* run, Survey& survey);

}  // namespace cordon
