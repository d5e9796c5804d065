// Turns --hide patterns into the host paths that they match.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/path.h"
#include "sys/resolve.h"

namespace cordon::plan {

struct HiddenPath {
  bool is_directory = false;
  std::string work_tree;  // the nearest enclosing git work tree that is shown; may be empty
  bool is_link = false;
};

struct HiddenPaths {
  // Absolute. Only the last component may be a symlink.
  std::map<std::string, HiddenPath, PathOrder> paths;
  std::vector<Link> links;  // the symlinks followed to reach them
  std::vector<std::string> unmatched_patterns;
};

struct HidePlaces {
  std::string workspace;
  std::string current_directory;
  std::string home;
  std::set<std::string, PathOrder> shown;  // the workspace, and what the policy adds
};

// A pattern without a slash matches names at any depth of the workspace, which requires walking it.
// Other relative patterns are tried from the workspace and from the current directory. A symlink is
// hidden with its target, and a file with its other hard links in the shown paths. `remembered` are
// absolute paths, not patterns.
HiddenPaths find_hidden(const std::vector<std::string>& patterns,
                        const std::vector<std::string>& remembered, const HidePlaces& places);

}  // namespace cordon::plan
