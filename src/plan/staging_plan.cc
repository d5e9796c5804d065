#include "plan/staging_plan.h"

#include <algorithm>

#include "base/glob.h"
#include "sys/landlock.h"

namespace cordon::plan {
namespace {

// About three seconds of copying, once. The start also keeps within half of the free disk.
constexpr uint64_t kDefaultCopyLimit = uint64_t{1} << 30;

std::string find_obstacle(const policy::Policy& policy, const Facts& facts, const Plan& plan) {
  if (std::ranges::count(plan.backend.traits.strategies, Strategy::overlay) == 0)
    return fmt::format("the {} backend has no overlay", plan.backend.name);
  if (facts.overlay_obstacle) return *facts.overlay_obstacle;
  if (facts.sharing_obstacle) return *facts.sharing_obstacle;
  if (!plan.staging.guards_host_layer && !policy.copy_limit)
    return "without Landlock version 4 (Linux 6.7), only an explicit --copy-limit shares them";
  return "";
}

}  // namespace

std::vector<std::string> anchored_patterns(const std::vector<std::string>& written,
                                           const Place& place) {
  std::set<std::string> patterns;
  for (std::string pattern : written) {
    while (pattern.size() > 1 && pattern.ends_with('/')) pattern.pop_back();
    if (pattern.find('/') == std::string::npos && pattern != "." && pattern != ".." &&
        pattern != "~") {
      patterns.insert(pattern);
      continue;
    }
    for (const std::string* start : {&place.current_directory, &place.workspace.path}) {
      if (start == &place.workspace.path && pattern.starts_with("..")) continue;
      patterns.insert(normalize(
          absolute_path(pattern, escape_glob(*start), escape_glob(place.caller.home.path))));
    }
  }
  return {patterns.begin(), patterns.end()};
}

void plan_staging(const policy::Policy& policy, const Facts& facts, Plan& plan) {
  using policy::WorkspaceMode;
  plan.strategy = Strategy::bind;
  if (policy.mode == WorkspaceMode::direct || policy.mode == WorkspaceMode::readonly) {
    if (policy.auto_apply)
      plan.notices.push_back(
          fmt::format("--mode {} stages nothing for --auto-apply", policy::name_of(policy.mode)));
    return;
  }
  const Traits& traits = plan.backend.traits;
  StagingPlan& staging = plan.staging;
  staging = {.follows = policy.mode == WorkspaceMode::staged && !facts.storage.has_changed_snapshot,
             .polls = facts.has_unreported_changes,
             .relays_events = traits.has_other_kernel(),
             .hides_writers = traits.emulates_kernel,
             .auto_applies = policy.auto_apply,
             .may_layer = std::ranges::count(traits.strategies, Strategy::overlay) > 0 &&
                          !facts.overlay_obstacle,
             .guards_host_layer = facts.landlock_abi >= kLandlockBackingFilesAbi,
             .hidden_patterns = anchored_patterns(policy.hidden, facts.place),
             .shown_patterns = anchored_patterns(policy.shown, facts.place)};
  if (staging.follows) staging.sharing_obstacle = find_obstacle(policy, facts, plan);
  if (staging.follows && staging.sharing_obstacle.empty())
    staging.copy_limit = policy.copy_limit.value_or(kDefaultCopyLimit);
  if (policy.copy_limit && !staging.sharing_obstacle.empty())
    plan.notices.push_back("--copy-limit shares no directory, as " + staging.sharing_obstacle);
  plan.strategy = Strategy::copy;
  for (size_t index = 0; index < facts.storage.layers.size(); ++index) {
    const TreeLayers layers = layers_for(index, facts, plan);
    if (!layers.empty()) plan.strategy = Strategy::overlay;
    if (layers.shared.empty() || staging.guards_host_layer) continue;
    plan.caveats.emplace_back(
        "a secret that the host adds beside a shared directory is readable for the moment that "
        "Cordon takes to mask it; Landlock prevents that from version 4");
  }
}

TreeLayers layers_for(size_t index, const Facts& facts, const Plan& plan) {
  if (index >= facts.storage.layers.size() || !plan.staging.may_layer) return {};
  const TreeLayers& stored = facts.storage.layers[index];
  return stored.shared.empty() || plan.staging.copy_limit ? stored : TreeLayers();
}

}  // namespace cordon::plan
