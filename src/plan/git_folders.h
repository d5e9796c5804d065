// Finds the folders in which git keeps a work tree's repository.
#pragma once

#include <optional>
#include <string>

namespace cordon {

// ".git" itself, or the folder that a file of that name points to. Absolute and free of links. The
// pointer is untrusted: it may lead anywhere.
std::optional<std::string> find_git_folder(const std::string& work_tree);

}  // namespace cordon
