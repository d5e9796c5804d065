#include "plan/host/overlay_facts.h"

#include <sys/xattr.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/path.h"

namespace cordon::plan {
namespace {

// Another machine or program can change these file systems without overlayfs noticing.
constexpr auto kSharedTypes = std::to_array<std::string_view>(
    {"nfs", "nfs4", "cifs", "smb3", "9p", "ceph", "afs", "lustre", "gpfs", "vboxsf", "virtiofs"});

// Enough for the top directory of a typical project.
constexpr size_t kEntriesSampled = 48;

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

// Overlayfs cannot copy up a file whose owner or group is unmapped in the sandbox.
std::optional<std::string> find_foreign_entry(const ResolvedPath& tree, const Caller& caller) {
  const Owner own = caller.is_root ? owner_of(tree.status) : caller.ids;
  if (owner_of(tree.status) != own) return tree.path;
  const Fd directory = open_without_links(tree.path, kOpenDirectory);
  for (const DirectoryEntry& entry : list_directory(directory, kEntriesSampled)) {
    const std::optional<Stat> status = try_stat(directory, entry.name);
    if (status && owner_of(*status) != own) return join(tree.path, entry.name);
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> find_overlay_obstacle(const ResolvedPath& tree, const Place& place,
                                                 const std::vector<MountedFilesystem>& mounts) {
  for (const MountedFilesystem& mount : mounts) {
    if (mount.point != tree.path && is_within(mount.point, tree.path)) {
      return fmt::format("{} is a mount of its own", mount.point);
    }
  }
  if (const std::string_view type = type_at(tree.path, mounts); is_shared(type)) {
    return fmt::format("{} is on {}", tree.path, type);
  }
  const std::string& state = place.state_directory.path;
  const std::string_view type = type_at(state, mounts);
  if (is_shared(type) || type == "overlay" || !keeps_user_attributes(state)) {
    return fmt::format("the state directory {} is on {}", state, type);
  }
  if (const auto foreign = find_foreign_entry(tree, place.caller)) {
    return fmt::format("{} has another owner or group", *foreign);
  }
  return std::nullopt;
}

}  // namespace cordon::plan
