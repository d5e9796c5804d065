// Resolves a path as the kernel would, and records the symlinks on the way.
#pragma once

#include <string>
#include <vector>

#include "sys/files.h"

namespace cordon {
inline namespace sys {

struct Link {
  std::string path;    // where the symlink is; no earlier component is a symlink
  std::string target;  // as written
};

struct ResolvedPath {
  // Absolute and without symlinks; only normalised as text after a missing component.
  std::string path;
  std::vector<Link> links;
  int error = 0;  // the errno that stopped the lookup
  Stat status{};  // meaningful if there was no error

  [[nodiscard]] bool exists() const { return error == 0; }
  [[nodiscard]] bool is_directory() const { return exists() && S_ISDIR(status.st_mode); }
};

ResolvedPath resolve_path(const std::string& absolute_path);

std::string current_directory();

}  // namespace sys
}  // namespace cordon
