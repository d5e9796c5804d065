// For each path that a sandbox holds a version of: which host version that was based on.
#pragma once

#include <map>
#include <set>
#include <string>

#include "base/path.h"
#include "workspace/stamp.h"

namespace cordon {

using PathSet = std::set<std::string, PathOrder>;

struct Record {
  Stamp base;
  std::string base_fingerprint;  // may be empty
  // The sandbox's version, if that is known to be the same as `base`.
  Stamp pristine;
  bool doubt = false;    // the host changed the path while a run could see it
  bool covers = false;   // the sandbox has deleted or replaced the folder, with all in it
  bool omitted = false;  // a copy had to leave it out, so its absence is no deletion
};

using Baseline = std::map<std::string, Record, PathOrder>;

// The same for git's references, by their path in the tree. A record for "packed-refs" says that
// all the references of that folder have one.
struct RefRecord {
  std::string base;
  bool doubt = false;
};
using RefBaseline = std::map<std::string, RefRecord, PathOrder>;
RefBaseline load_ref_baseline(FdRef storage);
void save_ref_baseline(FdRef storage, const RefBaseline& baseline);

// An absent file is an empty baseline.
Baseline load_baseline(FdRef storage);
void save_baseline(FdRef storage, const Baseline& baseline);

}  // namespace cordon
