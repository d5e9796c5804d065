#include "plan/git_objects.h"

#include <algorithm>

namespace cordon::plan {

void add_git_objects(const Facts& facts, Plan& plan, MountsByTarget& mounts) {
  const ObjectStores& stores = facts.objects;
  if (!stores.own || is_within_any(stores.own->path, facts.hidden.paths)) return;
  const auto show = [&](const std::string& target, const ResolvedPath& store, MountReason reason) {
    Mount& mount = mounts[target] = {Mount::Kind::host, target, store.path, reason};
    if (plan.caller_is_root && plan.jail.has_mounts) mount.shifted_owner = owner_of(store.status);
  };
  std::string absolute;
  for (const ResolvedPath& store : stores.alternates) {
    for (const Link& link : store.links)
      mounts.try_emplace(link.path,
                         Mount{Mount::Kind::link, link.path, link.target, "a link on the way"});
    if (find_mount_containing(mounts, store.path) == nullptr ||
        std::ranges::none_of(plan.trees,
                             [&](const auto& tree) { return is_within(store.path, tree.path); }))
      show(store.path, store, "git objects that the repository borrows");
    absolute += store.path + "\n";
  }
  if (!stores.distrusted.empty()) {
    plan.notices.push_back(fmt::format(
        "{} is not followed, as a sandbox may have written it; if you did, show the directories "
        "that it names with --ro",
        stores.distrusted));
  }
  // The objects are copied if the mount could not show them, or would show a hidden one.
  const Traits& traits = plan.backend.traits;
  const auto hidden = facts.hidden.paths.lower_bound(stores.own->path);
  if (plan.trees.empty() || traits.is_remote() ||
      (hidden != facts.hidden.paths.end() && is_within(hidden->first, stores.own->path)) ||
      (plan.caller_is_root && traits.has_daemon && (stores.own->status.st_mode & S_IROTH) == 0))
    return;
  show(kSharedObjects, *stores.own, "git's objects");
  plan.trees.back().alternate = plan.jail.has_mounts ? kSharedObjects : stores.own->path;
  if (!stores.has_relative_alternate || !plan.jail.has_mounts) return;
  const std::string list = join(kSharedObjects, "info/alternates");
  mounts[list] = {Mount::Kind::file, list, absolute, "git's alternates", false, false};
}

}  // namespace cordon::plan
