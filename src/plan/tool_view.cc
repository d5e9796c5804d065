#include "plan/tool_view.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"

namespace cordon::plan {
namespace {

constexpr MountReason kCacheMount = MountReason::of_option("--cache");
constexpr MountReason kToolSetting("your settings, without credentials",
                                   MountReason::Origin::toolchain);

bool is_within_grant(const std::string& path, const std::vector<ResolvedPath>& grants) {
  return std::ranges::any_of(
      grants, [&](const ResolvedPath& grant) { return is_within(path, grant.path); });
}

// Why the directory cannot be copy-on-write, as the end of a sentence; empty if it can.
std::string copy_on_write_obstacle(const LowerLayer& lower, const Facts& facts, const Plan& plan) {
  if (std::ranges::count(plan.backend.traits.strategies, Strategy::overlay) == 0)
    return fmt::format("the {} backend has no overlay", plan.backend.name);
  return facts.toolchains.overlay_obstacle.value_or(lower.obstacle);
}

// Checkpoints and forks copy each directory of "trees" that is no staged tree, as for an image.
void make_copy_on_write(Mount& mount, const LowerLayer& lower, const Facts& facts) {
  const Owner owner = mount.shifted_owner.value_or(Owner());
  const std::string id = sha256_hex(fmt::format("{} {} {}", owner.uid, owner.gid, lower.path));
  mount.private_layer = {lower.path,
                         join(facts.storage.directory, "trees/tools-" + id.substr(0, 16))};
}

// A policy file serves every backend and machine, so its caches are left out with a notice.
void leave_cache_out(const std::string& tool, const std::string& obstacle,
                     const policy::Policy& policy, Plan& plan) {
  const auto is_its_flag = [&](const policy::Assignment& each) {
    return each.option() == "cache" && lower_case(each.value) == tool && each.origin.empty();
  };
  if (std::ranges::any_of(policy.assignments, is_its_flag))
    throw Unsupported(fmt::format("cannot give --cache {}, as {}", tool, obstacle));
  const std::string notice = fmt::format("your {} cache is not shown, as {}", tool, obstacle);
  if (std::ranges::count(plan.notices, notice) == 0) plan.notices.push_back(notice);
}

void add_caches(const policy::Policy& policy, const Facts& facts, MountTree& tree) {
  for (const ToolCache& cache : facts.toolchains.caches) {
    if (is_within_grant(cache.directory.path, facts.read_write)) continue;
    if (const std::string obstacle = copy_on_write_obstacle(cache.lower, facts, tree.plan());
        !obstacle.empty()) {
      leave_cache_out(cache.tool, obstacle, policy, tree.plan());
      continue;
    }
    tree.add_host(Mount::Kind::host, cache.directory, kCacheMount);
    make_copy_on_write(*tree.mount_containing(cache.directory.path), cache.lower, facts);
  }
}

// A mask on an overlay's entry stays when the host replaces the file, so nothing has to watch it.
// Its target is missing if the workload had removed a directory above it, which hides it too.
// A nested sandbox, though, can make a namespace without the mask, and rename the file from there.
void settle_masks(const policy::Policy& policy, MountTree& tree) {
  for (const auto& [target, each] : tree.mounts()) {
    Mount* cover = tree.mount_containing(parent_of(target));
    if (each.kind != Mount::Kind::mask || cover == nullptr || !cover->private_layer) continue;
    if (!policy.allow_nesting || tree.plan().backend.traits.is_vm) {
      tree.mount_containing(target)->optional = true;
      continue;
    }
    cover->private_layer.reset();
    tree.plan().notices.push_back(
        fmt::format("{} is read-only, as with --allow-nesting that alone keeps {} hidden",
                    cover->target, target));
  }
}

// Whether `path` is in the private home, with no other mount above it or beneath it.
bool is_free_in_home(const std::string& path, const Facts& facts, MountTree& tree) {
  const Mount* cover = tree.mount_containing(path);
  const auto next = tree.mounts().upper_bound(path);
  return cover != nullptr && cover->source == tree.plan().home && cover->target != path &&
         (next == tree.mounts().end() || !is_within(next->first, path)) &&
         !is_within_any(path, facts.hidden.paths);
}

void add_settings(const Facts& facts, MountTree& tree) {
  Plan& plan = tree.plan();
  std::vector<policy::Seed> settings = plan.network.settings;
  std::vector<Link> aliases;
  if (!plan.backend.traits.is_remote()) {
    std::ranges::copy(facts.toolchains.settings, std::back_inserter(settings));
    aliases = facts.toolchains.aliases;
  }
  for (const ToolCache& cache : facts.toolchains.caches) {
    const Mount* mount = tree.mount_containing(cache.directory.path);
    if (mount == nullptr || (!mount->private_layer && !writes_host(mount))) continue;
    std::ranges::copy(cache.settings, std::back_inserter(settings));
    if (!cache.variable.empty()) plan.view_variables[cache.variable] = cache.directory.path;
    if (!cache.alias.empty()) aliases.push_back({cache.alias, cache.directory.path});
  }
  std::map<std::string, std::string> files;
  for (const policy::Seed& each : settings) {
    std::string& text = files[join(plan.home_inside, each.path)];
    if (text.find(each.content) == std::string::npos) text += each.content;
  }
  for (auto& [path, text] : files) {
    if (is_free_in_home(path, facts, tree)) tree.add_seed(path, std::move(text), kToolSetting);
  }
  for (Link& alias : aliases) {
    if (const std::string& own = facts.place.caller.home.path; is_within(alias.path, own))
      alias.path = rebase_path(alias.path, own, plan.home_inside);
    if (is_free_in_home(alias.path, facts, tree)) tree.add_links({alias});
  }
}

}  // namespace

void add_tools(const policy::Policy& policy, const Facts& facts, MountTree& tree) {
  const Toolchains& toolchains = facts.toolchains;
  Plan& plan = tree.plan();
  if (plan.backend.traits.is_remote()) return add_caches(policy, facts, tree);
  std::ranges::copy(toolchains.notices, std::back_inserter(plan.notices));
  tree.add_links(toolchains.links);
  const std::optional<Link>& link = toolchains.distrusted;
  if (link && !is_within_grant(link->target, facts.read_only)) {
    plan.notices.push_back(fmt::format(
        "the link {} is not followed, as a sandbox may have made it; if you did, show its target "
        "with --ro",
        link->path));
  }
  for (const ResolvedPath& path : toolchains.paths) {
    tree.add_host(Mount::Kind::host, path, kToolchainMount);
    const auto lower = toolchains.lower_layers.find(path.path);
    if (lower != toolchains.lower_layers.end() && !is_within_grant(path.path, facts.read_write) &&
        copy_on_write_obstacle(lower->second, facts, plan).empty())
      make_copy_on_write(*tree.mount_containing(path.path), lower->second, facts);
  }
  add_caches(policy, facts, tree);
}

void finish_tools(const policy::Policy& policy, const Facts& facts, MountTree& tree) {
  for (const ResolvedPath& cache : facts.toolchains.other_caches) {
    const Mount* cover = tree.mount_containing(cache.path);
    if (cover != nullptr && cover->reason.origin == MountReason::Origin::toolchain)
      tree.hide(cache.path, {true}, "a package cache, which --cache shows");
  }
  settle_masks(policy, tree);
  add_settings(facts, tree);
}

bool is_tool_setting(const Mount& mount) {
  return mount.kind == Mount::Kind::seed && mount.reason.origin == MountReason::Origin::toolchain;
}

}  // namespace cordon::plan
