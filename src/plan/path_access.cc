#include "plan/path_access.h"

#include <algorithm>

#include "base/path.h"

namespace cordon::plan {

std::string_view access_of(const Mount& mount, const Plan& plan) {
  using Kind = Mount::Kind;
  if (std::ranges::count(plan.trees, mount.target, &StagedTreePlan::path) > 0) return "staged";
  switch (mount.kind) {
    case Kind::host:
      if (mount.private_layer) return "private";
      return mount.writable ? "write" : "read";
    case Kind::device: return "device";
    case Kind::socket: return "connect";
    case Kind::pin: return "write";
    case Kind::mask: return "hidden";
    default: return mount.writable ? "private" : "read";
  }
}

PathAccess access_to(std::string_view path, const Plan& plan) {
  using Kind = Mount::Kind;
  const Mount* enclosing = plan.mount_containing(path);
  if (enclosing == nullptr) return {};
  const std::string_view access = access_of(*enclosing, plan);
  if (access == "staged") {
    for (const std::string& hidden : plan.tree_at(enclosing->target).hidden) {
      if (is_within(relative_to(path, enclosing->target), hidden))
        return {"hidden", join(enclosing->target, hidden), kHiddenByOption};
    }
  }
  const bool shows_host = access == "staged" || enclosing->kind == Kind::host ||
                          enclosing->kind == Kind::device || enclosing->kind == Kind::socket;
  return {access, enclosing->target, enclosing->reason, shows_host,
          enclosing->writable || enclosing->private_layer};
}

bool is_worth_showing(const Mount& mount) {
  using Kind = Mount::Kind;
  if (mount.kind == Kind::link || mount.kind == Kind::pin || is_within(mount.target, kOwnDirectory))
    return false;
  const bool is_standard_entry = mount.target.starts_with("/proc/") ||
                                 mount.kind == Kind::terminals || mount.target == "/dev" ||
                                 (mount.kind == Kind::device && !mount.reason.is_requested());
  return !is_standard_entry;
}

std::vector<std::string> hidden_paths(const Plan& plan) {
  std::vector<std::string> paths;
  for (const Mount& mount : plan.mounts) {
    if (mount.kind == Mount::Kind::mask && is_worth_showing(mount)) paths.push_back(mount.target);
  }
  for (const StagedTreePlan& tree : plan.trees) {
    for (const std::string& path : tree.hidden) paths.push_back(join(tree.path, path));
  }
  return paths;
}

}  // namespace cordon::plan
