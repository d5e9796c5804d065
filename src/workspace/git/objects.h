// Reads and checks git objects, which a workload may have written.
#pragma once

#include <functional>
#include <set>
#include <string>

#include "workspace/tree_reader.h"

namespace cordon::workspace {

// In the functions below, `objects` is the path of a repository's object directory in `tree`.

// A linked work tree keeps its objects, branches and config in the main git directory.
std::string common_directory_of(const std::string& git_directory);
std::string object_directory_of(const std::string& git_directory);

struct NewHistory {
  size_t commits = 0;
  // The existing objects that the new commits refer to (parents and trees), or the tip if it is not
  // new.
  std::set<std::string> depends_on;
};
// Walks back from `tip` through the loose commits for which `is_new` is true.
NewHistory trace_new_history(TreeReader& tree, const std::string& objects, const std::string& tip,
                             const std::function<bool(const std::string& path)>& is_new);

// Whether the repository has alternates or a symlinked object directory, which are not searched.
bool has_objects_elsewhere(TreeReader& tree, const std::string& objects);

// Whether the object exists, loose or packed.
bool has_object(TreeReader& tree, const std::string& objects, const std::string& id);

// Whether a loose or LFS object hashes to its name, or a pack or pack index matches its trailing
// checksum. `file` is open at its start.
bool is_intact(FdRef file, const std::string& path);

}  // namespace cordon::workspace
