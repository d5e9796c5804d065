// Updates refs as git does: each under its lock file, and only if it has the expected old value.
#pragma once

#include <span>
#include <vector>

#include "workspace/change.h"
#include "workspace/transaction.h"
#include "workspace/tree_reader.h"

namespace cordon::workspace {

// In both functions, `host` has one reader for each tree.

// Returns the ref files to write and remove, unsorted, and adds the lock files that they need to
// `locks`.
std::vector<Change> plan_ref_files(std::span<const RefChange> refs, std::span<TreeReader> host,
                                   std::vector<TreePath>& locks);

// Throws HostChanged unless every ref still has its `before` value on the host.
void verify_refs(std::span<const RefChange> refs, std::span<TreeReader> host);

}  // namespace cordon::workspace
