#include "plan/host/overlay_facts.h"

#include <sys/xattr.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/path.h"

namespace cordon::plan {
namespace {

// Another machine or program can change these file systems without the kernel noticing.
constexpr auto kSharedTypes = std::to_array<std::string_view>(
    {"nfs", "nfs4", "cifs", "smb3", "9p", "ceph", "afs", "lustre", "gpfs", "vboxsf", "virtiofs"});

bool is_shared(std::string_view type) {
  return type.starts_with("fuse") || std::ranges::count(kSharedTypes, type) > 0;
}

std::string_view type_at(std::string_view path, const std::vector<MountedFilesystem>& mounts) {
  const MountedFilesystem* nearest = nullptr;
  for (const MountedFilesystem& mount : mounts) {
    if (!is_within(path, mount.point)) continue;
    if (nearest == nullptr || mount.point.size() >= nearest->point.size()) nearest = &mount;
  }
  return nearest != nullptr ? std::string_view(nearest->type) : "";
}

bool keeps_user_attributes(std::string path) {
  while (getxattr(path.c_str(), "user.cordon", nullptr, 0) < 0 && errno == ENOENT && path != "/") {
    path.resize(parent_of(path).size());
  }
  return errno != ENOTSUP;
}

}  // namespace

std::optional<std::string> find_overlay_obstacle(const Place& place,
                                                 const std::vector<MountedFilesystem>& mounts) {
  const std::string& state = place.state_directory.path;
  const std::string_view type = type_at(state, mounts);
  if (!is_shared(type) && type != "overlay" && keeps_user_attributes(state)) return std::nullopt;
  return fmt::format("the state directory {} is on {}", state, type);
}

std::optional<std::string> find_sharing_obstacle(const std::string& tree,
                                                 const std::vector<MountedFilesystem>& mounts) {
  for (const MountedFilesystem& mount : mounts) {
    if (mount.point != tree && is_within(mount.point, tree))
      return fmt::format("{} is a mount of its own", mount.point);
  }
  const std::string_view type = type_at(tree, mounts);
  return is_shared(type) ? std::optional(fmt::format("{} is on {}", tree, type)) : std::nullopt;
}

bool has_unreported_changes(const std::string& tree, const std::vector<MountedFilesystem>& mounts) {
  return is_shared(type_at(tree, mounts)) ||
         std::ranges::any_of(mounts, [&](const MountedFilesystem& mount) {
           return is_within(mount.point, tree) && is_shared(mount.type);
         });
}

}  // namespace cordon::plan
