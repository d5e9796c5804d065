// Selects staged changes by the paths that follow "--" on a command line.
#pragma once

#include <string>
#include <vector>

#include "workspace/change_set.h"

namespace cordon::ops {

// Paths may be globs. They are relative to the current directory if that is in the workspace, and
// otherwise to the workspace. An empty list matches everything.
class PathFilter {
 public:
  PathFilter(const std::vector<std::string>& paths, const std::string& workspace);

  [[nodiscard]] bool takes(const std::string& shown_path) const;
  // The files of a database go together.
  [[nodiscard]] bool takes_with_its_database(const workspace::Change& change) const;
  // Whether one of the paths literally names `directory` or something beneath it.
  [[nodiscard]] bool reaches_into(std::string_view directory) const;
  // Throws for a path that matches no change.
  void check_all_match(const workspace::ChangeSet& set) const;

 private:
  std::vector<std::string> typed_;
  std::vector<std::string> patterns_;
};

}  // namespace cordon::ops
