// Finding the cgroups that this process is in.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sys/mount.h"

namespace cordon {
inline namespace sys {

// The directory of this process's cgroup in the v1 hierarchy of `controller`, or in the v2
// hierarchy if `controller` is empty. `membership` is the content of /proc/self/cgroup.
std::optional<std::string> own_cgroup(std::string_view controller, std::string_view membership,
                                      const std::vector<MountedFilesystem>& mounts);

// Whether a v2 list of controllers, such as cgroup.controllers, names `controller`.
bool lists_controller(const std::string& file, std::string_view controller);

// Enables each controller of a v2 cgroup for its children.
void delegate_all_controllers(FdRef cgroup);

}  // namespace sys
}  // namespace cordon
