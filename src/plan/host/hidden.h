// Turns --hide patterns into the host paths that they match.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/path.h"
#include "sys/resolve.h"

namespace cordon {

struct HiddenPath {
  bool is_folder = false;
  std::string work_tree;  // the nearest git work tree around it that is shown; may be empty
  bool is_link = false;
};

struct HiddenPaths {
  // Absolute, and free of links up to the last name.
  std::map<std::string, HiddenPath, PathOrder> paths;
  std::vector<Link> links;                 // through which a pattern reached them
  std::vector<std::string> idle_patterns;  // those that matched nothing
};

struct HidePlaces {
  std::string workspace;
  std::string current_folder;
  std::string home;
  std::set<std::string, PathOrder> shown;  // the workspace, and what the policy adds
};

// A pattern without a slash matches names at any depth of the workspace, which takes a walk of it.
// Another relative one counts from the workspace and from the current folder. A symbolic link is
// hidden with its target, and a file with its other hard links in what is shown. `remembered` are
// absolute paths to hide as they are.
HiddenPaths find_hidden(const std::vector<std::string>& patterns,
                        const std::vector<std::string>& remembered, const HidePlaces& places);

}  // namespace cordon
