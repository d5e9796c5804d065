// What the file systems of the workspace and the state directory allow.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plan/host/place.h"
#include "sys/mount.h"

namespace cordon::plan {

// These two give the end of a sentence, or nullopt if there is no obstacle.
// Why the state directory cannot hold an overlay's upper layer.
std::optional<std::string> find_overlay_obstacle(const Place& place,
                                                 const std::vector<MountedFilesystem>& mounts);
// Why the host's directory `tree` cannot be a lower layer.
std::optional<std::string> find_sharing_obstacle(const std::string& tree,
                                                 const std::vector<MountedFilesystem>& mounts);

// Whether a file in `tree` can change without an inotify event.
bool has_unreported_changes(const std::string& tree, const std::vector<MountedFilesystem>& mounts);

}  // namespace cordon::plan
