// `cordon sync`: the merge of an apply, written into the sandbox instead. The host's version
// becomes the base of each merged file, so what remains staged is the sandbox's own work on top of
// it.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "workspace/change_set.h"
#include "workspace/refresh.h"

namespace cordon::workspace {

enum class OnConflict : uint8_t { refuse, mark, overwrite };

struct SyncPlan {
  ChangeSet merged;     // the files and refs that get a merge
  ChangeSet marked;     // those that get conflict markers, or become a merge in progress
  ChangeSet replaced;   // the files that get the host's version
  ChangeSet conflicts;  // if there is one, nothing may be written

  [[nodiscard]] bool rewrites_own_work() const {
    return !merged.empty() || !marked.empty() || !replaced.empty();
  }
};

// `all` comes from a survey for a sync.
SyncPlan plan_sync(std::span<const StagedTree> trees, const ChangeSet& all, OnConflict on_conflict);

// `inside` is the workload's ids. `refresh` brings the host's other changes in, with
// RefreshRequest::holds_git as its argument.
void carry_out_sync(std::span<const StagedTree> trees, const ChangeSet& all, const SyncPlan& plan,
                    Owner inside, const std::function<RefreshResult(bool holds_git)>& refresh);

// Replaces the text of a file that the sandbox has changed. Its base and mode stay.
void rewrite_own_version(std::span<const StagedTree> trees, const Change& change,
                         std::string_view text);

}  // namespace cordon::workspace
