#include "plan/fork_layers.h"

namespace cordon::plan {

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
        part == kHomePart ? can_layer_home : plan.image && part == base_name(plan.image->storage);
    if (is_mounted && !layers.paths.empty() && layers.workload == plan.outside &&
        ranges(layers.ids) == ranges(plan.subordinate_ids))
      plan.fork_layers[part] = layers.paths;
  }
}

}  // namespace cordon::plan
