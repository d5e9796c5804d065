// Evaluates git's ignore rules, using only the host's ignore files. Otherwise a workload could keep
// a change out of the review by adding it to .gitignore.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "workspace/tree_reader.h"

namespace cordon::workspace {

class GitIgnore {
 public:
  explicit GitIgnore(FdRef work_tree) : tree_(work_tree) {}

  // The length of the shortest prefix of `path` that is ignored, or 0 if none is.
  size_t ignored_part(std::string_view path, bool is_directory);

 private:
  struct Rule {
    std::string pattern;
    bool negates = false;
    bool directories_only = false;
    bool anchored = false;
  };

  const std::vector<Rule>& rules_in(std::string_view directory);
  bool is_ignored(std::string_view path, bool is_directory);

  TreeReader tree_;
  std::map<std::string, std::vector<Rule>, std::less<>> rules_;
  std::string last_directory_;
  size_t last_answer_ = 0;
};

}  // namespace cordon::workspace
