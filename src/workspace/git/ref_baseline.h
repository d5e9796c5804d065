// For each git ref that a sandbox has changed, the host's value that the change was based on.
#pragma once

#include <map>
#include <string>

#include "base/path.h"
#include "sys/fd.h"

namespace cordon::workspace {

inline constexpr const char* kRefBaselineFile = "refs";

struct RefRecord {
  std::string base;
  bool changed_during_run = false;
};

// Keyed by the ref's path in the tree. A record for "packed-refs" means that every ref in that git
// directory has a record.
using RefBaseline = std::map<std::string, RefRecord, PathOrder>;

// Returns an empty baseline if none is stored.
RefBaseline load_ref_baseline(FdRef storage);
void save_ref_baseline(FdRef storage, const RefBaseline& baseline);

}  // namespace cordon::workspace
