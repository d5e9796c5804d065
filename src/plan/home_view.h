// The private home, and the files that it starts with.
#pragma once

#include "plan/mount_tree.h"

namespace cordon::plan {

void add_home(const policy::Policy& policy, const Facts& facts, MountTree& tree);

// Seeds go only into the private home, never to a path that shows the host's files.
void add_seeds(const policy::Policy& policy, const Facts& facts, MountTree& tree);

void add_home_alias(const policy::Policy& policy, const Facts& facts, MountTree& tree);

// Makes the workspace's parent read-only, as work written to ../other would show in no diff.
// Programs keep their own files in the home's dot directories and in ~/go, so those stay writable,
// and the summary reports what was left there.
void make_parent_read_only(const Facts& facts, MountTree& tree);

}  // namespace cordon::plan
