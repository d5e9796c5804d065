#include "sys/cgroup.h"

#include <algorithm>

#include "base/path.h"
#include "base/text.h"
#include "sys/files.h"

namespace cordon {
inline namespace sys {
namespace {

bool lists(std::string_view list, char separator, std::string_view word) {
  return std::ranges::count(split(list, separator), word) > 0;
}

}  // namespace

std::optional<std::string> own_cgroup(std::string_view controller, std::string_view membership,
                                      const std::vector<MountedFilesystem>& mounts) {
  for (const std::string_view line : split(membership, '\n')) {
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string_view::npos) continue;
    const std::string_view controllers = line.substr(first + 1, second - first - 1);
    const std::string_view group = line.substr(second + 1);
    if (controller.empty() ? !controllers.empty() : !lists(controllers, ',', controller)) continue;
    for (const MountedFilesystem& mount : mounts) {
      const bool serves = controller.empty()
                              ? mount.type == "cgroup2"
                              : mount.type == "cgroup" && lists(mount.options, ',', controller);
      if (serves && is_within(group, mount.root) && !group.starts_with("/..")) {
        return join(mount.point, relative_to(group, mount.root));
      }
    }
  }
  return std::nullopt;
}

bool lists_controller(const std::string& file, std::string_view controller) {
  return lists(trim(try_read_file(kCurrentDirectory, file).value_or("")), ' ', controller);
}

void delegate_all_controllers(FdRef cgroup) {
  const std::string controllers = read_file(cgroup, "cgroup.controllers");
  for (const std::string_view name : split(trim(controllers), ' '))
    write_setting(cgroup, "cgroup.subtree_control", "+" + std::string(name));
}

}  // namespace sys
}  // namespace cordon
