// Git's own locks in a running sandbox. While Cordon holds them, it can replace a branch and the
// index as one step: a git command that saw the new branch with the old index would commit a
// reversal of the host's commit.
#pragma once

#include <string>
#include <vector>

#include "workspace/staged_tree.h"

namespace cordon::workspace {

class GitLocks {
 public:
  // Removes the locks that a killed Cordon has left in the tree.
  explicit GitLocks(const StagedTree& tree);
  GitLocks(const GitLocks&) = delete;
  GitLocks& operator=(const GitLocks&) = delete;
  ~GitLocks();

  // Locks HEAD and the index of a git directory, relative to the tree. Returns false if git has one
  // of the locks, or has changed one of the files since the manifest last saw it.
  bool try_take(const std::string& directory);
  [[nodiscard]] bool has_met_git() const { return has_met_git_; }

 private:
  void release();

  const StagedTree& tree_;
  std::string paths_;  // each followed by a NUL
  bool has_met_git_ = false;
};

// Whether the sandbox's own files still have the version of `path` that the manifest records.
bool is_as_recorded(const StagedTree& tree, const std::string& path);

}  // namespace cordon::workspace
