// Decides what git's index becomes on the host.
#pragma once

#include "workspace/change.h"
#include "workspace/git/repository.h"

namespace cordon::workspace {

// Gives the change its content: the sandbox's index without the run's marks and without caches,
// which could be forged. If `may_merge` is set, what the host has staged since is merged in. If
// that conflicts, the content has unmerged entries, and the change keeps its conflict.
void merge_index(Repository& repository, Change& change, bool may_merge);

// The workspace's paths whose entries the sandbox has changed in an index. Returns nullopt if that
// cannot be told.
std::optional<PathSet> paths_staged_in(const Change& index, const StagedTree& tree,
                                       const StagedTree& workspace);

// Puts the shared indexes of both sides' git directory into the scratch repository.
void add_shared_indexes(Repository& repository, const std::string& directory);

}  // namespace cordon::workspace
