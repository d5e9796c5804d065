// Whether an overlay can stage a directory, judged without walking it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plan/host/place.h"
#include "sys/mount.h"

namespace cordon::plan {

// Why an overlay cannot stage `tree`, as the end of a sentence; nullopt if it can.
std::optional<std::string> find_overlay_obstacle(const ResolvedPath& tree, const Place& place,
                                                 const std::vector<MountedFilesystem>& mounts);

}  // namespace cordon::plan
