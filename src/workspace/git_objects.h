// Git's loose objects, as a workload left them.
#pragma once

#include <functional>
#include <string>

#include "workspace/tree_reader.h"

namespace cordon {

// How many commits, from `tip` back, are loose objects for which `is_new` holds. `objects` is the
// object folder's path in `tree`.
size_t count_new_commits(TreeReader& tree, const std::string& objects, const std::string& tip,
                         const std::function<bool(const std::string& path)>& is_new);

// Whether a file that is named like a loose object has the content that its name stands for.
bool is_true_to_its_name(TreeReader& tree, const std::string& path);

}  // namespace cordon
