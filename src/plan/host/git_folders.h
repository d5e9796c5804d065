// Finds the folders in which git keeps a work tree's repository.
#pragma once

#include <optional>
#include <string>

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

}  // namespace cordon
