// Whether an overlay can stage a folder, judged without a walk of it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plan/host/place.h"
#include "sys/mount.h"

namespace cordon {

// The reason why it cannot, as the end of a sentence; nothing if it can.
std::optional<std::string> find_overlay_obstacle(const ResolvedPath& tree, const Place& place,
                                                 const std::vector<MountedFilesystem>& mounts);

}  // namespace cordon
