// Finds the folders in which git keeps a work tree's repository.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sys/resolve.h"

namespace cordon {

// ".git" itself, or the folder that a file of that name points to. Absolute and free of links. The
// pointer is untrusted: it may lead anywhere.
std::optional<std::string> find_git_folder(const std::string& work_tree);

struct OutsideRepository {
  ResolvedPath folder;
  // Whether the repository names this work tree in turn. Only then is the pointer believed.
  bool points_back = false;
};
// For a linked work tree or a submodule: the folder with its objects and references.
std::optional<OutsideRepository> find_outside_repository(const std::string& work_tree);

struct OtherWorkTree {
  std::string path;
  ResolvedPath pointer;  // the repository's file that names it
};

struct Neighbours {
  std::vector<std::string> paths;
  std::vector<OtherWorkTree> work_trees;  // those among them
};

// What lies in such a repository's directory and is neither git's nor part of `work_tree`: other
// work trees, and in a bare repository all that people keep beside those.
Neighbours find_neighbours(const std::string& repository, const std::string& work_tree);

}  // namespace cordon
