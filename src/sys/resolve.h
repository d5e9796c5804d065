// Resolves a path as the kernel would, and remembers the links on the way.
#pragma once

#include <string>
#include <vector>

#include "sys/files.h"

namespace cordon {

struct Link {
  std::string path;    // free of links up to its last name
  std::string target;  // as written
};

struct ResolvedPath {
  std::string path;  // absolute and free of links; past a missing name, tidied by its text alone
  std::vector<Link> links;
  int error = 0;  // the errno that stopped the lookup
  Stat status{};  // meaningful if there was no error

  [[nodiscard]] bool exists() const { return error == 0; }
  [[nodiscard]] bool is_folder() const { return exists() && S_ISDIR(status.st_mode); }
};

ResolvedPath resolve_path(const std::string& absolute_path);

std::string current_folder();

}  // namespace cordon
