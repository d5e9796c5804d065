// Finds the directories in which git keeps a work tree's repository.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sys/resolve.h"

namespace cordon::plan {

// ".git" itself, or the directory that a ".git" file points to. Absolute, with symlinks resolved.
// The pointer is untrusted: it may lead anywhere.
std::optional<std::string> find_git_directory(const std::string& work_tree);

struct OutsideRepository {
  ResolvedPath directory;
  // Whether the repository also names this work tree. Only then is the pointer trusted.
  bool points_back = false;
};
// For a linked work tree or a submodule: the directory with its objects and references.
std::optional<OutsideRepository> find_outside_repository(const std::string& work_tree);

struct OtherWorkTree {
  std::string path;
  ResolvedPath pointer;  // the repository's worktrees/NAME/gitdir file
};

struct Neighbours {
  std::vector<std::string> paths;
  std::vector<OtherWorkTree> work_trees;  // the work trees among `paths`
};

// What an outside repository's directory holds besides git's files and `work_tree`: other work
// trees and, in a bare repository, anything else that people keep there.
Neighbours find_neighbours(const std::string& repository, const std::string& work_tree);

}  // namespace cordon::plan
