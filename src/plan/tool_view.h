// The user's toolchains, package caches and their settings in the sandbox's file tree.
#pragma once

#include "plan/mount_tree.h"

namespace cordon::plan {

void add_tools(const policy::Policy& policy, const Facts& facts, MountTree& tree);

// Comes after every mount and mask of the host's paths. Puts the tools' settings into the private
// home, and settles the masks on copy-on-write mounts.
void finish_tools(const policy::Policy& policy, const Facts& facts, MountTree& tree);

// Whether `mount` is a seed that follows the user's settings, unlike one of --seed.
bool is_tool_setting(const Mount& mount);

}  // namespace cordon::plan
