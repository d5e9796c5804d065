// Reads and writes a stack of reftables with git, on a copy in a scratch repository.
#pragma once

#include <span>

#include "workspace/git/refs.h"
#include "workspace/git/scratch.h"

namespace cordon::workspace {

inline constexpr const char* kTableList = "reftable/tables.list";

// In both, `git` must have the reftable format, and the objects of the refs and stashes.
Refs read_reftable(const ScratchRepository& git, const GitFileReader& stack);

// Returns the new tables and their list, by their paths in the git directory. The tables that git
// has compacted away stay until the next `git gc`, so that a reader never misses one.
std::map<std::string, std::string> write_reftable(const ScratchRepository& git,
                                                  const GitFileReader& stack,
                                                  std::span<const RefChange> refs);

}  // namespace cordon::workspace
