// Git's objects, as a workload left them.
#pragma once

#include <functional>
#include <set>
#include <string>

#include "workspace/tree_reader.h"

namespace cordon {

// In these, `objects` is the path of a repository's object folder in `tree`.

// A linked work tree keeps its objects, branches and config in the main git directory.
std::string common_folder_of(const std::string& git_folder);
std::string object_folder_of(const std::string& git_folder);

struct NewHistory {
  size_t commits = 0;
  std::set<std::string>
      rests_on;  // what those need beyond themselves: parents and trees, or the tip
};
// From `tip` back, over the loose commits for which `is_new` holds.
NewHistory trace_new_history(TreeReader& tree, const std::string& objects, const std::string& tip,
                             const std::function<bool(const std::string& path)>& is_new);

// Loose or in a pack. Also true where the repository borrows objects from elsewhere.
bool may_have_object(TreeReader& tree, const std::string& objects, const std::string& id);

// Whether a loose object has the content that its name stands for, or a pack or its index the
// checksum that it ends with.
bool is_intact(TreeReader& tree, const std::string& path);

}  // namespace cordon
