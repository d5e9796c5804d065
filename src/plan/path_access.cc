#include "plan/path_access.h"

#include <algorithm>

#include "base/path.h"

namespace cordon {

std::string_view access_of(const Mount& mount, const Plan& plan) {
  using Kind = Mount::Kind;
  if (std::ranges::count(plan.trees, mount.target, &StagedTreePlan::path) > 0) return "staged";
  switch (mount.kind) {
    case Kind::host: return mount.writable ? "write" : "read";
    case Kind::device: return "device";
    case Kind::socket: return "connect";
    case Kind::pin: return "write";
    case Kind::mask: return "hidden";
    default: return mount.writable ? "private" : "read";
  }
}

PathAccess access_to(std::string_view path, const Plan& plan) {
  using Kind = Mount::Kind;
  const Mount* cover = plan.cover_of(path);
  if (cover == nullptr) return {};
  const std::string_view access = access_of(*cover, plan);
  if (access == "staged") {
    for (const std::string& hidden : plan.tree_at(cover->target).hidden) {
      if (is_within(relative_to(path, cover->target), hidden))
        return {"hidden", join(cover->target, hidden), "--hide"};
    }
  }
  const bool shows_host = access == "staged" || cover->kind == Kind::host ||
                          cover->kind == Kind::device || cover->kind == Kind::socket;
  return {access, cover->target, cover->reason, shows_host, cover->writable};
}

bool is_worth_showing(const Mount& mount) {
  using Kind = Mount::Kind;
  if (mount.kind == Kind::link || mount.kind == Kind::pin || is_within(mount.target, kOwnFolder))
    return false;
  const bool is_furniture = mount.target.starts_with("/proc/") || mount.kind == Kind::terminals ||
                            mount.target == "/dev" ||
                            (mount.kind == Kind::device && mount.reason[0] != '-');
  return !is_furniture;
}

}  // namespace cordon
