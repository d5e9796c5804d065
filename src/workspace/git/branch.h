// `apply --branch`: all of the sandbox's work as one branch of the host's repository.
#pragma once

#include <span>
#include <string>

#include "workspace/change_set.h"

namespace cordon::workspace {

struct BranchRequest {
  std::string branch;  // without "refs/heads/"
  std::string sandbox;
  // Which of the uncommitted changes to take.
  std::function<bool(const Change& change)> accepts;
  // Told of the changes to other repositories and to masked files, which stay behind.
  std::function<void(const std::string& what)> on_left_out;
};

// Returns the objects and the ref to apply; nothing if the branch has all of the work already. What
// the sandbox has not committed becomes one more commit, except for files that git ignores or that
// have masked secrets.
ChangeSet plan_branch(std::span<const StagedTree> trees, const ChangeSet& all,
                      const BranchRequest& request);

}  // namespace cordon::workspace
