// Updates refs as git does: each under its lock file, and only if it has the expected old value.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "workspace/change.h"
#include "workspace/git/refs.h"
#include "workspace/git/scratch.h"
#include "workspace/transaction.h"

namespace cordon::workspace {

// The host's trees, each by its path and with a reader.
struct RefHost {
  GitPlace place;
  std::span<const std::string> roots;
  std::span<TreeReader> trees;
  // Gives git the objects that the host does not have yet, for the ref's repository.
  std::function<void(ScratchRepository& git, const RefChange& ref)> add_objects;
};

// The value that the ref has on the host now.
std::string value_on_host(const RefHost& host, const RefChange& ref);

// Returns the files to write and remove, unsorted, and adds the lock files that they need to
// `locks`. With `logs`, the reflogs get an entry too.
std::vector<Change> plan_ref_files(std::span<const RefChange> refs, const RefHost& host, bool logs,
                                   std::vector<TreePath>& locks);

// Throws HostChanged unless every ref still has its `before` value on the host.
void verify_refs(std::span<const RefChange> refs, const RefHost& host);

}  // namespace cordon::workspace
