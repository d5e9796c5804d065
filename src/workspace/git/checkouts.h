// Decides what the sandbox's refs may do to the host's work trees. A ref must not move from under a
// work tree whose files and index do not move with it.
#pragma once

#include <array>
#include <vector>

#include "workspace/git/repository.h"
#include "workspace/survey.h"

namespace cordon::workspace {

// In a git directory, one of these names the branch that is being rebased.
inline constexpr std::array kRebasedBranchFiles = {"rebase-merge/head-name",
                                                   "rebase-apply/head-name"};

// `refs` are the repository's. Adds to `apart`.
void check_checkouts(Repository& repository, const SurveyOptions& options,
                     std::vector<RefChange>& refs, std::vector<ApartCheckout>& apart);

}  // namespace cordon::workspace
