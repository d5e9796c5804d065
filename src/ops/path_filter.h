// The paths after "--" in a command about staged changes.
#pragma once

#include <string>
#include <vector>

#include "workspace/change_set.h"

namespace cordon {

// They count from the current folder if that is in the workspace, and may be patterns. None at all
// takes everything.
class PathFilter {
 public:
  PathFilter(const std::vector<std::string>& paths, const std::string& workspace);

  [[nodiscard]] bool takes(const std::string& shown_path) const;
  // Whether a path asks for `folder` or something in it by name.
  [[nodiscard]] bool reaches_into(std::string_view folder) const;
  // Throws for a path that matches no change.
  void check_all_match(const ChangeSet& set) const;

 private:
  std::vector<std::string> typed_;
  std::vector<std::string> patterns_;
};

}  // namespace cordon
