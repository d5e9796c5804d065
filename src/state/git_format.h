// Detects unknown git repository formats. Cordon merges git's state file by file, which is correct
// only for a format that it knows.
#pragma once

#include <span>
#include <string>

#include "workspace/change_set.h"

namespace cordon::state {

// Returns the first unknown setting, such as "extensions.refstorage = reftable", of a repository
// that `set` changes and that exists on the host, or else an empty string. Checks both the host's
// and the sandbox's version.
std::string find_unknown_git_format(std::span<const workspace::StagedTree> trees,
                                    const workspace::ChangeSet& set);

}  // namespace cordon::state
