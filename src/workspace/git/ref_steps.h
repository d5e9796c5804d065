// Moving references as git does: each under its lock, and only from the value that was expected.
#pragma once

#include <span>
#include <vector>

#include "workspace/change.h"
#include "workspace/transaction.h"
#include "workspace/tree_reader.h"

namespace cordon {

// In both, `host` has one reader for each tree.

// The files to write and remove, in no order. Adds the locks that they need.
std::vector<Change> plan_ref_files(std::span<const RefChange> refs, std::span<TreeReader> host,
                                   std::vector<Spot>& locks);

// Throws HostMoved unless each reference has the value that it is to be moved from.
void verify_refs(std::span<const RefChange> refs, std::span<TreeReader> host);

}  // namespace cordon
