// For each path that a sandbox has its own version of, the host version that it was based on.
#pragma once

#include <map>
#include <set>
#include <string>

#include "base/path.h"
#include "workspace/stamp.h"

namespace cordon::workspace {

using PathSet = std::set<std::string, PathOrder>;

struct BaselineRecord {
  Stamp base;
  std::string base_fingerprint;  // may be empty
  // The stamp of the sandbox's version, if that version is known to be identical to `base`.
  Stamp pristine;
  bool changed_during_run = false;  // the host changed the path during a run
  bool hides_host = false;          // the sandbox's version hides any host directory here
  bool omitted = false;             // left out of the copy, so its absence is not a deletion
};

using Baseline = std::map<std::string, BaselineRecord, PathOrder>;

// The baseline of git refs, keyed by their path in the tree. A record for "packed-refs" means that
// every ref in that git directory has a record.
struct RefRecord {
  std::string base;
  bool changed_during_run = false;
};
using RefBaseline = std::map<std::string, RefRecord, PathOrder>;
RefBaseline load_ref_baseline(FdRef storage);
void save_ref_baseline(FdRef storage, const RefBaseline& baseline);

// Returns an empty baseline if none is stored.
Baseline load_baseline(FdRef storage);
void save_baseline(FdRef storage, const Baseline& baseline);

}  // namespace cordon::workspace
