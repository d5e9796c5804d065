// Finds the git directory that a path in a staged tree belongs to: ".git", or one beneath it for a
// submodule or linked work tree.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "workspace/staged_tree.h"

namespace cordon::workspace {

struct GitLocation {
  std::string directory;  // the git directory, relative to the tree
  std::string inner;      // relative to the git directory
};

class GitLayout {
 public:
  explicit GitLayout(const StagedTree& tree)
      : tree_(tree), host_(tree.host()), staged_(tree.staged()) {}

  // Returns nullopt for a work tree path. A non-directory named ".git" counts as a work tree path.
  std::optional<GitLocation> locate(const Change& change);

 private:
  bool is_git_directory(std::string_view path);

  const StagedTree& tree_;
  TreeReader host_;
  TreeReader staged_;
  std::map<std::string, bool, PathOrder> known_;
};

}  // namespace cordon::workspace
