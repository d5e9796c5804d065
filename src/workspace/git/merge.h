// Sorts the changes to git's own files by what they mean, and merges those of each repository that
// the host has too: its refs, commits, index and settings.
#pragma once

#include "workspace/survey.h"
#include "workspace/versions.h"

namespace cordon::workspace {

// Gives each of the survey's changes its GitRole, and replaces the files that hold refs by
// RefChanges.
void merge_git(Versions& versions, const SurveyOptions& options, Survey& survey);

}  // namespace cordon::workspace
