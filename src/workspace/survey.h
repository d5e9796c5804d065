// Compares what a sandbox holds with the host's tree, and with the versions that it was based on.
#pragma once

#include <optional>
#include <vector>

#include "workspace/change.h"
#include "workspace/scan.h"

namespace cordon {

// A run whose changes the baseline does not cover yet.
struct RunStart {
  int64_t time = 0;
  // Git's index as it was then, by its path in the tree. Git replaces the file rather than writing
  // it, so a descriptor keeps the old content.
  std::map<std::string, Fd, PathOrder> indexes;
};

struct SurveyInput {
  std::string host_path;
  FdRef host;
  FdRef staged;
  bool is_copy;
  bool is_git_folder;
  const PathSet& hidden;
  const RunStart* run;  // null if the baseline is complete
};

struct Survey {
  std::vector<Change> changes;  // in path order
  std::vector<RefChange> refs;
  RefBaseline ref_baseline;
  Baseline baseline;  // brought up to date
  // Overlay entries that only repeat the host's, or a version that the host has left behind.
  std::vector<std::string> redundant;
  PathSet spare_folders;
  bool holds_repeats = false;  // some remain, for their times
};

// Writes nothing.
Survey survey(const SurveyInput& input, Baseline baseline);

}  // namespace cordon
