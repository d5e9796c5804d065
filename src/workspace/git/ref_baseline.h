// Format 1's record of the value that each ref had on the host when the sandbox changed it. Later
// trees have the files of those refs among their bases.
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

}  // namespace cordon::workspace
