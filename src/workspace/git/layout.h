// Finds the git directory that a path in a staged tree belongs to: ".git", or one beneath it for a
// submodule or linked work tree.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "workspace/change.h"
#include "workspace/staged_tree.h"

namespace cordon::workspace {

// The shortest prefix of `path` that ends in the name ".git".
std::optional<std::string_view> git_directory_around(std::string_view path);

// In these three, `inner` is relative to a git directory.
bool stores_refs(std::string_view inner);
// Lock files, temporary objects, and caches that are valid only for one set of packs.
bool is_temporary_git_file(std::string_view inner);
// Reflogs, ORIG_HEAD and similar files, which record what has happened and decide nothing.
bool is_auxiliary_git_file(std::string_view inner);

// The work tree that the host's index file at `index` in `tree` describes, relative to `workspace`.
// Returns nullopt if it lies elsewhere.
std::optional<std::string> work_tree_of_index(const StagedTree& tree, const std::string& index,
                                              const std::string& workspace);

struct GitLocation {
  std::string directory;  // the git directory, relative to the tree
  std::string inner;      // relative to the git directory
};

class GitLayout {
 public:
  explicit GitLayout(const StagedTree& tree)
      : tree_(tree), host_(tree.host()), staged_(tree.reader()) {}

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
