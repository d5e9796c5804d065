// The host's own files that git's settings bring into the view, or take out of it.
#pragma once

#include "plan/mount_tree.h"

namespace cordon::plan {

// Shows the user's global hooks, and covers a visible config file that holds credentials.
void add_git_hooks(const Facts& facts, MountTree& tree);

}  // namespace cordon::plan
