// Merges the files that both the host and the sandbox have changed, and follows either side's
// renames. Files with secrets are merged in their masked form, so git never sees a secret.
#pragma once

#include "workspace/survey.h"
#include "workspace/versions.h"

namespace cordon::workspace {

// Gives each such change its Merge, and clears its conflict if the merge is clean. A change that
// the host's version contains already is removed.
void merge_files(Versions& versions, const SurveyOptions& options, Survey& survey);

}  // namespace cordon::workspace
