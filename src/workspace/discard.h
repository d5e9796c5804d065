// Drops a sandbox's own versions of paths. The next refresh fetches the host's, so this needs no
// room for them. In a running sandbox, they stay until that refresh replaces them.
#pragma once

#include <string>
#include <vector>

#include "workspace/staged_tree.h"

namespace cordon::workspace {

// `paths` are changed paths, in path order. A directory that contains other changes is kept.
void discard_paths(const StagedTree& tree, const std::vector<std::string>& paths);

// Drops every path whose entry has one of `flags`.
void discard_entries(const StagedTree& tree, uint64_t flags);

}  // namespace cordon::workspace
