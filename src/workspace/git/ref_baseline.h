// The bases of refs that the manifest does not give. Format 1 recorded one for each ref that the
// sandbox changed, and a sync records one when it leaves a merge to the sandbox.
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

// The record with this key has the ref's base for as long as the ref lacks the commit `merged`.
inline std::string key_of_base_before_merge(std::string_view directory, std::string_view name,
                                            std::string_view merged) {
  return join(directory, name).append("^").append(merged);
}

}  // namespace cordon::workspace
