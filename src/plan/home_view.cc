#include "plan/home_view.h"

#include <algorithm>

namespace cordon::plan {

namespace {

HomePlan plan_home_contents(const policy::Policy& policy, const Facts& facts) {
  const policy::AgentPolicy& agent = policy.agent;
  HomePlan home{.imports = facts.imports, .withheld = facts.own_logins};
  for (const auto& [path, hidden] : facts.hidden.paths) home.withheld.push_back(path);
  for (const std::string& pattern : policy.hidden) {
    if (pattern.find('/') == std::string::npos) home.withheld_names.push_back(pattern);
  }
  home.settings = agent.imported;
  // A home that the user has named keeps its login apart from the profile's.
  if (agent.login) home.login = policy.home.value_or(*agent.login).text();
  if (agent.login) home.login_files = agent.login_files;
  return home;
}

}  // namespace

void add_home(const policy::Policy& policy, const Facts& facts, MountTree& tree) {
  Plan& plan = tree.plan();
  const ResolvedPath& home = facts.place.caller.home;
  tree.add_links(home.links);
  if (policy.home) plan.shared_home = policy.home->text();
  plan.home = home_storage(policy, facts);
  plan.home_inside = home.path;
  plan.profile = policy.agent.profile;
  plan.home_contents = plan_home_contents(policy, facts);
  tree.add({Mount::Kind::storage, home.path, plan.home,
            policy.home ? "private home, shared by --home" : "private home", true});
}

void add_seeds(const policy::Policy& policy, const Facts& facts, MountTree& tree) {
  for (const policy::Seed& seed : policy.seeds) {
    const std::string target = join(facts.place.caller.home.path, seed.path);
    const Mount* cover = tree.mount_containing(target);
    const bool replaces_seed = cover->kind == Mount::Kind::seed && cover->target == target;
    const auto next = tree.mounts().upper_bound(target);
    if (next != tree.mounts().end() && is_within(next->first, target)) continue;
    if (cover->source == tree.plan().home || replaces_seed)
      tree.add_seed(target, seed.content, MountReason::of_option("--seed"));
  }
}

void add_home_alias(const policy::Policy& policy, const Facts& facts, MountTree& tree) {
  const std::string& alias = policy.home_alias;
  const auto is_inside = [&](const auto& entry) { return is_within(entry.first, alias); };
  if (!alias.empty() && tree.has_mounts() && !policy.image &&
      tree.mount_containing(alias) == nullptr && std::ranges::none_of(tree.mounts(), is_inside)) {
    tree.add({Mount::Kind::link, alias, facts.place.caller.home.path,
              "another name of the private home"});
  }
}

void make_parent_read_only(const Facts& facts, MountTree& tree) {
  const Plan& plan = tree.plan();
  const std::string parent(parent_of(plan.workspace));
  const Mount* cover = tree.mount_containing(parent);
  const bool is_private = cover != nullptr
                              ? cover->source == plan.home || cover->kind == Mount::Kind::memory
                              : plan.image && !plan.image->storage.empty();
  if (!is_private || tree.mounts().contains(parent) || facts.has_files_beside ||
      !tree.has_mounts() || plan.backend.traits.is_remote())
    return;
  const std::string_view inner =
      is_within(parent, plan.home_inside) ? relative_to(parent, plan.home_inside) : "";
  if (inner == "go" || (inner.starts_with('.') && std::ranges::count(inner, '/') < 2)) return;
  const auto is_seed_in_it = [&](const auto& entry) {
    return entry.second.kind == Mount::Kind::seed && is_within(entry.first, parent);
  };
  if (std::ranges::any_of(tree.mounts(), is_seed_in_it)) return;
  tree.add({.kind = Mount::Kind::directory,
            .target = parent,
            .reason = "nothing beside the workspace is staged",
            .is_closed = true});
}

}  // namespace cordon::plan
