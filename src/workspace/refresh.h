// Brings the host's changes into a sandbox's private trees, before a start or while it runs. A path
// that the sandbox has changed too keeps the sandbox's version, and its host change waits.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "workspace/fetch.h"
#include "workspace/staged_tree.h"

namespace cordon::workspace {

struct RefreshRequest {
  bool follows = true;  // if false, a snapshot gets only what it is owed
  // Past this many bytes, directories are shared. Without it, none is.
  std::optional<uint64_t> copy_limit;
  Owner inside;  // the workload's ids, as git sees them
  int64_t run_started = 0;
  // For each tree of a running sandbox, if the host has changed nothing outside these directories.
  std::span<const PathSet> directories;
  bool holds_git = true;  // if false, the host's commits arrive whatever the sandbox has done
  CopyProgress progress;
  // Called once the host's changes have been found. If it returns false, nothing arrives.
  std::function<bool()> may_deliver;
};

struct RefreshResult {
  std::vector<PathSet> unfinished;     // for each tree, the directories in which something waits
  std::vector<std::string> waiting;    // the work tree's files whose host change waits
  std::vector<std::string> delivered;  // absolute paths; only for a running sandbox
  std::vector<std::string> unreadable;
  size_t files = 0;        // the work tree's files that have arrived or gone
  bool moves_git = false;  // some ref has arrived
  bool holds_git = false;
  bool is_abandoned = false;  // by RefreshRequest::may_deliver
  // In these two cases something waits, and no event of the host will follow.
  bool is_in_use = false;      // by the workload
  bool has_lost_race = false;  // see TreeWriter
};

// The first tree is the workspace. Saves the manifests.
RefreshResult refresh(std::span<const StagedTree> trees, const RefreshRequest& request);

// Whether a refresh stays out of this host directory.
bool is_not_followed(const StagedTree& tree, const Screen& screen, const std::string& path);

}  // namespace cordon::workspace
