#include "runtime/image_user_facts.h"

#include <algorithm>
#include <ranges>

#include "plan/home_view.h"
#include "plan/identity.h"
#include "plan/served_user.h"
#include "state/image_home.h"
#include "state/owned_layers.h"

namespace cordon::runtime {
namespace {

// Where `path` leads, if a directory is there or can be made without replacing anything.
std::string place_for_directory(const image::Stack& image, const std::string& path) {
  if (!path.starts_with('/') || path.size() > 1024 || path.find('\0') != std::string::npos)
    return "";
  try {
    std::string real = "/" + image.resolve(path);
    for (std::string_view part = real; part != "/"; part = parent_of(part)) {
      const std::optional<image::StackEntry> entry = image.find(part, image::FollowLast::no);
      if (entry && entry->type() != S_IFDIR) return "";
    }
    return real;
  } catch (const Error&) {
    return "";
  }
}

// Most images have at most a few start-up files in /root, which are not worth moving the home for.
bool has_filled_directory(const image::Stack& image, const std::string& path) {
  const std::optional<image::StackEntry> found = image.find(path);
  if (!found) return false;
  const image::Stack::Directory directory = image.directory(found->path);
  return std::ranges::any_of(directory.list(), [&](const image::StackEntry& entry) {
    return !directory.enter(std::string(base_name(entry.path))).list().empty();
  });
}

// Empty if the private home stays at the caller's own path.
std::string home_named_by_image(const policy::Policy& policy, const plan::Facts& facts,
                                const std::vector<image::Layer>& layers) {
  if (policy.last_image_home) return *policy.last_image_home;
  const plan::ImageFacts& image = facts.image.value();
  // The image's HOME was meant for root, unless the image names this user.
  if (plan::is_served_user(policy, facts) && image.user.empty())
    return plan::choose_identity(policy, facts).listed_home;
  constexpr std::string_view kVariable = "HOME=";
  for (const std::string& each : image.environment | std::views::reverse) {
    if (each.starts_with(kVariable)) return each.substr(kVariable.size());
  }
  const plan::WorkloadUser user = plan::choose_identity(policy, facts);
  if (user.is_named) return user.listed_home;
  // An image that names no user was built for root.
  const std::string roots = find_user("root", image.accounts, "").value().home;
  return image.user.empty() && has_filled_directory(image::Stack(layers), roots) ? roots : "";
}

plan::ImageUserFacts home_without_image(const policy::Policy& policy, const plan::Facts& facts) {
  const std::string home =
      policy.last_image_home.value_or(policy.is_served ? plan::kServedHome : "");
  if (home.empty() || home == facts.place.caller.home.path) return {};
  return {.home_as_named = home, .home = plan::can_hold_private_home(home, facts) ? home : ""};
}

}  // namespace

plan::ImageUserFacts gather_image_user_facts(const policy::Policy& policy,
                                             const plan::Facts& facts) {
  if (!facts.image) return home_without_image(policy, facts);
  const plan::ImageFacts& image = facts.image.value();
  const std::vector<image::Layer> layers = state::layers_of({.layers = image.layers});
  image::Stack view =
      state::open_changed_image(layers, plan::image_layer_of(facts.storage.directory, image.id));
  view.remember_directories();
  plan::ImageUserFacts result{.local_programs = place_for_directory(view, "/usr/local/bin")};
  if (policy.step_mounts) return result;
  if (const std::optional<image::StackEntry> entry = view.find(image.workdir);
      entry && entry->type() == S_IFDIR)
    result.workdir = "/" + entry->path;

  result.home_as_named = home_named_by_image(policy, facts, layers);
  const std::string home = place_for_directory(view, result.home_as_named);
  if (home.empty() || !plan::can_hold_private_home(home, facts)) return result;
  result.home = home;
  result.home_entries =
      state::find_image_home_entries(view, image.id, home, plan::home_storage(policy, facts));
  return result;
}

}  // namespace cordon::runtime
