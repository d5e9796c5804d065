// Decides what the sandbox's refs may do to the host's work trees. A ref must not move from under a
// work tree whose files and index do not move with it.
#pragma once

#include <vector>

#include "workspace/git/repository.h"
#include "workspace/survey.h"

namespace cordon::workspace {

// `refs` are the repository's. Adds to `apart`.
void check_checkouts(Repository& repository, const SurveyOptions& options,
                     std::vector<RefChange>& refs, std::vector<ApartCheckout>& apart);

}  // namespace cordon::workspace
