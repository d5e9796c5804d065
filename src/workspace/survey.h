// Compares a sandbox's staged tree with the host's tree and with the baseline.
#pragma once

#include <optional>
#include <vector>

#include "workspace/change.h"
#include "workspace/scan.h"

namespace cordon::workspace {

// The start of a run whose changes are not in the baseline yet.
struct RunStart {
  int64_t time = 0;
  // Git's index files at the start of the run, keyed by path in the tree. Git replaces the index by
  // rename, so an open descriptor keeps the old content.
  std::map<std::string, Fd, PathOrder> indexes;
};

struct SurveyInput {
  std::string host_path;
  FdRef host;
  FdRef staged;
  bool is_copy;
  bool is_git_directory;
  const PathSet& hidden;
  const RunStart* run;  // null if the baseline is complete
};

struct Survey {
  std::vector<Change> changes;  // in path order
  std::vector<RefChange> refs;
  RefBaseline ref_baseline;
  Baseline baseline;  // updated to cover this survey
  // Upper-layer entries that can be removed, because they match the host's current version or the
  // base version.
  std::vector<std::string> redundant;
  PathSet spare_directories;
  bool has_unchanged_entries = false;  // some such entries are kept, to preserve their mtimes
};

// Does not modify either tree or the stored baseline.
Survey survey(const SurveyInput& input, Baseline baseline);

}  // namespace cordon::workspace
