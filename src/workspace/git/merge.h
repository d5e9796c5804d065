// A repository that the host also has is merged by git's semantics, not file by file: objects are
// only added, refs are updated individually, and the host's reflogs and similar files win a
// conflict.
#pragma once

#include "workspace/survey.h"
#include "workspace/versions.h"

namespace cordon::workspace {

// Sets the GitRole of the survey's changes, drops irrelevant ones such as lock files, and converts
// changes to ref files into `survey.refs`.
void merge_git(const StagedTree& tree, Versions& versions, Survey& survey);

}  // namespace cordon::workspace
