// Says in a few words what a set of changes holds.
#pragma once

#include <string>

#include "workspace/change_set.h"

namespace cordon::workspace {

// Such as "2 added, 1 deleted, 3 commits on main".
std::string tally(const ChangeSet& set);

// The same for an apply, such as "3 commits to main (2 added, 1 deleted)".
std::string tally_applied(const ChangeSet& set);

// What has changed in git other than refs, such as "git's index". Empty if nothing has.
std::string tally_git_files(const ChangeSet& set);

}  // namespace cordon::workspace
