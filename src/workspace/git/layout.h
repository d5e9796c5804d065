// Where git keeps its own files in a staged tree: in ".git", and beneath it for each submodule and
// each linked work tree.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "workspace/staged_tree.h"

namespace cordon {

struct GitPlace {
  std::string folder;  // the git folder, relative to the tree
  std::string inner;   // the path within that
};

class GitLayout {
 public:
  explicit GitLayout(const StagedTree& tree)
      : tree_(tree), host_(tree.host()), staged_(tree.staged()) {}

  // Nothing for a change in a work tree, which a file named ".git" is too.
  std::optional<GitPlace> place_of(const Change& change);

 private:
  bool is_git_folder(std::string_view path);

  const StagedTree& tree_;
  TreeReader host_;
  TreeReader staged_;
  std::map<std::string, bool, PathOrder> known_;
};

}  // namespace cordon
