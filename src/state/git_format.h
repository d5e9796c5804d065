// Git's state is merged file by file, which is only right in a repository format that Cordon knows.
#pragma once

#include <span>
#include <string>

#include "workspace/change_set.h"

namespace cordon {

// Names what is unknown, such as "extensions.refstorage = reftable", in a repository that `set`
// changes and the host has too. Both sides' versions count. Empty if all of them are known.
std::string find_unknown_git_format(std::span<const StagedTree> trees, const ChangeSet& set);

}  // namespace cordon
