#include "plan/home_view.h"

#include <algorithm>
#include <array>

#include "base/text.h"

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

constexpr auto kNeverInHome =
    std::to_array<std::string_view>({"/dev", "/etc", "/proc", "/run", "/sys", "/tmp", "/var/tmp"});
// Accounts of the system have these as their homes.
constexpr auto kProgramDirectories =
    std::to_array<std::string_view>({"bin", "sbin", "lib", "lib64", "usr", "local", "share"});

// Whether the host writes to the private home at `path`, or above or beneath it.
bool is_written_by_host(const HomePlan& home, std::string_view path) {
  const auto meets = [&](std::string_view other) {
    if (other.find_first_of("*?[") != std::string_view::npos) other = parent_of(other);
    return !other.empty() && (is_within(other, path) || is_within(path, other));
  };
  return std::ranges::any_of(home.imports, meets, &Import::target) ||
         std::ranges::any_of(home.settings, meets, &policy::ImportedSettings::path) ||
         std::ranges::any_of(home.login_files, meets, &policy::HomeFile::path) ||
         std::ranges::any_of(home.files, [&](const auto& file) { return meets(file.first); });
}

// Programs look for ~/.aws or ~/.npm under HOME, and the mounts keep the host's paths. Without an
// image, the same holds for the toolchains, such as ~/.rustup.
void link_shown_paths(const std::string& own_home, MountTree& tree) {
  const Plan& plan = tree.plan();
  std::vector<Link> links;
  for (const auto& [target, mount] : tree.mounts()) {
    const bool is_shown = mount.kind == Mount::Kind::host || mount.kind == Mount::Kind::socket;
    const bool is_wanted =
        (is_shown && mount.reason.is_requested()) ||
        (!plan.image && (mount.kind == Mount::Kind::link ||
                         (is_shown && mount.reason.origin == MountReason::Origin::toolchain)));
    if (is_wanted && is_within(parent_of(target), own_home) &&
        !is_within(target, plan.home_inside) &&
        (links.empty() || !is_within(target, links.back().target)))
      links.push_back({rebase_path(target, own_home, plan.home_inside), target});
  }
  for (const Link& link : links) {
    if (tree.mount_containing(link.path)->target == plan.home_inside &&
        !tree.has_mount_within(link.path) &&
        !is_written_by_host(plan.home_contents, relative_to(link.path, plan.home_inside)))
      tree.add_links({link});
  }
}

}  // namespace

bool can_hold_private_home(const std::string& path, const Facts& facts) {
  const auto meets = [&](std::string_view other) {
    return is_within(path, other) || is_within(other, path);
  };
  if (std::ranges::any_of(kNeverInHome, meets) || path == "/home" ||
      std::ranges::count(kProgramDirectories, base_name(path)) > 0)
    return false;
  const auto covers_it = [&](const ResolvedPath& shown) {
    return is_within(path, shown.path) || std::ranges::any_of(shown.links, [&](const Link& link) {
             return is_within(path, link.path);
           });
  };
  if (covers_it(facts.place.workspace) ||
      (facts.repository && covers_it(facts.repository->directory)))
    return false;
  const auto is_in_cache = [&](const ToolCache& cache) { return covers_it(cache.directory); };
  return std::ranges::none_of(facts.toolchains.caches, is_in_cache) &&
         std::ranges::none_of(
             std::array{&facts.read_only, &facts.read_write, &facts.sockets, &facts.devices},
             [&](const auto* paths) { return std::ranges::any_of(*paths, covers_it); });
}

const std::string& private_home_path(const Facts& facts) {
  return facts.image_user.home.empty() ? facts.place.caller.home.path : facts.image_user.home;
}

const std::string& home_as_named(const Facts& facts) {
  const ImageUserFacts& image = facts.image_user;
  return image.home.empty() ? facts.place.caller.home_as_named : image.home_as_named;
}

void add_home(const policy::Policy& policy, const Facts& facts, MountTree& tree) {
  Plan& plan = tree.plan();
  const ImageUserFacts& image = facts.image_user;
  if (image.home.empty()) tree.add_links(facts.place.caller.home.links);
  // Images name "/" or a temp directory for a user who has no home.
  if (image.home.empty() && image.home_as_named.size() > 1 && image.home_as_named != "/tmp") {
    plan.notices.push_back(fmt::format("the private home cannot be at {}{}, so it is at {}",
                                       facts.image ? "the image's " : "",
                                       printable(image.home_as_named), home_as_named(facts)));
  }
  if (policy.home) plan.shared_home = policy.home->text();
  plan.home = home_storage(policy, facts);
  plan.home_inside = private_home_path(facts);
  plan.profile = policy.agent.profile;
  plan.home_contents = plan_home_contents(policy, facts);
  tree.add({Mount::Kind::storage, plan.home_inside, plan.home,
            policy.home ? "private home, shared by --home" : "private home", true});
}

void add_seeds(const policy::Policy& policy, const Facts& facts, MountTree& tree) {
  for (const policy::Seed& seed : policy.seeds) {
    const std::string target = join(private_home_path(facts), seed.path);
    const Mount* cover = tree.mount_containing(target);
    const bool replaces_seed = cover->kind == Mount::Kind::seed && cover->target == target;
    const auto next = tree.mounts().upper_bound(target);
    if (next != tree.mounts().end() && is_within(next->first, target)) continue;
    if (cover->source == tree.plan().home || replaces_seed)
      tree.add_seed(target, seed.content, MountReason::of_option("--seed"));
  }
}

void add_image_home(const Facts& facts, MountTree& tree) {
  Plan& plan = tree.plan();
  const ImageUserFacts& image = facts.image_user;
  if (image.home.empty()) return;
  plan.users.has_image_home = true;
  if (image.home != facts.place.caller.home.path)
    link_shown_paths(facts.place.caller.home.path, tree);
  if (!plan.shared_home.empty()) {
    if (!image.home_entries.empty())
      plan.caveats.emplace_back("a shared home gets none of the files in the image's home");
    return;
  }
  constexpr size_t kMaxParts = 64;
  const Traits& traits = plan.backend.traits;
  size_t free_mounts = traits.view == FileView::mounts && !traits.is_vm ? kMaxParts : 0;
  for (const ImageHomeEntry& entry : image.home_entries) {
    const std::string target = join(image.home, entry.path);
    const Mount& cover = *tree.mount_containing(target);
    if (cover.target != image.home && cover.kind != Mount::Kind::seed) continue;
    if (entry.is_large && free_mounts > 0 && !tree.has_mount_within(target) &&
        !is_written_by_host(plan.home_contents, entry.path)) {
      --free_mounts;
      tree.add(
          {Mount::Kind::image_part, target, "", "a large directory of the image's home", true});
    } else {
      plan.users.image_home_copies.push_back(entry.path);
    }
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
