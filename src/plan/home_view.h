// The private home, and the files that it starts with.
#pragma once

#include "plan/mount_tree.h"

namespace cordon::plan {

// Whether the private home may be mounted at `path`, which an image has named and which has no
// symlinks. It must not cover the system, nor lie in anything that the sandbox shows of the host.
bool can_hold_private_home(const std::string& path, const Facts& facts);
// Where the private home is mounted, and the value of HOME, which may lead there through symlinks.
const std::string& private_home_path(const Facts& facts);
const std::string& home_as_named(const Facts& facts);

void add_home(const policy::Policy& policy, const Facts& facts, MountTree& tree);

// Seeds go only into the private home, never to a path that shows the host's files.
void add_seeds(const policy::Policy& policy, const Facts& facts, MountTree& tree);

// For a private home that is not at the caller's path. Decides which of an image's files there are
// copied into it, and mounts the large directories instead where the backend can. What the policy
// shows of the caller's home gets a symlink. Call after all else that goes into the home.
void add_image_home(const Facts& facts, MountTree& tree);

// Makes the workspace's parent read-only, as work written to ../other would show in no diff.
// Programs keep their own files in the home's dot directories and in ~/go, so those stay writable,
// and the summary reports what was left there.
void make_parent_read_only(const Facts& facts, MountTree& tree);

}  // namespace cordon::plan
