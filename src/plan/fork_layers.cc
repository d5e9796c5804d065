#include "plan/fork_layers.h"

#include "base/path.h"
#include "plan/served_volume.h"

namespace cordon::plan {

std::optional<LayeredStorage> find_layered_storage(const Plan& plan, const Mount& mount) {
  if (plan.fork_layers.empty() || mount.kind != Mount::Kind::storage) return std::nullopt;
  const bool is_home = mount.source == plan.home;
  const Mount* served = find_served_volume(plan);
  if (!is_home && (served == nullptr || served->source != mount.source)) return std::nullopt;
  const auto layers = plan.fork_layers.find(is_home ? kHomePart : kServedPart);
  if (layers == plan.fork_layers.end()) return std::nullopt;
  const std::string_view directory =
      is_home ? parent_of(mount.source) : parent_of(parent_of(mount.source));
  return LayeredStorage{std::string(directory), std::string(relative_to(mount.source, directory)),
                        layers->second};
}

void plan_fork_layers(const Facts& facts, Plan& plan) {
  const Traits& traits = plan.backend.traits;
  if (traits.view != FileView::mounts || traits.is_vm || traits.is_remote()) return;
  // The host would see only the upper layer of a home in which it keeps settings or a login.
  const HomePlan& home = plan.home_contents;
  const bool can_layer_home = plan.shared_home.empty() && !facts.overlay_obstacle &&
                              home.imports.empty() && home.settings.empty() && home.login.empty();
  const auto ranges = [](const std::optional<SubordinateIds>& ids) {
    return ids ? std::pair(ids->users, ids->groups) : std::pair<IdRange, IdRange>();
  };
  for (const auto& [part, layers] : facts.storage.fork_layers) {
    const bool is_mounted =
        (part == kHomePart && can_layer_home) ||
        (part == kServedPart && !facts.overlay_obstacle && find_served_volume(plan) != nullptr) ||
        (plan.image && part == base_name(plan.image->storage));
    if (is_mounted && !layers.paths.empty() && layers.workload == plan.outside &&
        ranges(layers.ids) == ranges(plan.subordinate_ids))
      plan.fork_layers[part] = layers.paths;
  }
}

}  // namespace cordon::plan
