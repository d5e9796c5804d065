#include "ops/devcontainer.h"

#include <algorithm>

#include "base/glob.h"
#include "ops/devcontainer_features.h"
#include "ops/images.h"
#include "plan/host/policy_files.h"
#include "policy/devcontainer.h"
#include "sys/debug_log.h"

namespace cordon::ops {
namespace {

policy::ImageName make_base_image(const policy::Devcontainer& container, BuildRequest request,
                                  const image::ImageStore& store) {
  if (!container.build) {
    policy::ImageName name(container.image);
    if (store.try_find(name)) return name;
    confirm_devcontainer_pull(request, name.text());
    pull_image(name, {}, false);
    return name;
  }
  if (!container.features.empty()) request.name = policy::ImageName(request.name.text() + "-base");
  request.context = container.build->context;
  request.dockerfile = container.build->dockerfile;
  request.dockerfile_text = container.build->text;  // what trust was checked for
  request.arguments = container.build->arguments;
  request.target = container.build->target;
  build_image(request);
  return request.name;
}

bool is_from_agent_settings(const std::string& secret, const policy::Policy& policy) {
  const auto source = policy.network.secret_sources.find(secret);
  return source != policy.network.secret_sources.end() &&
         source->second.kind == policy::SecretSource::Kind::found &&
         std::ranges::any_of(policy.agent.imported, [&](const policy::ImportedSettings& settings) {
           return source->second.text == "~/" + settings.path;
         });
}

// The agent's key and login, and the tokens in its settings, are not for what a Dockerfile runs.
void drop_agent_secrets(policy::Policy& policy, const plan::Place& place) {
  // A secret's file stays hidden, whether or not the build has that secret.
  policy::Policy unstaged = policy;
  unstaged.mode = policy::WorkspaceMode::direct;
  for (const std::string& path : plan::secret_files(unstaged, place))
    policy.hidden.push_back(escape_glob(path));
  std::erase_if(policy.network.secrets, [&](const policy::SecretUse& secret) {
    const auto is_named_for_it = [&](const policy::Assignment& each) {
      return each.option() == "secret" && each.value.starts_with(secret.name + "@");
    };
    const auto is_the_profiles = [&](const policy::Assignment& each) {
      return each.is_inherited && each.option() == "optional-secret" &&
             each.value.starts_with(secret.name + "@");
    };
    const bool is_agents =
        is_from_agent_settings(secret.name, policy) ||
        (!policy.agent.profile.empty() && std::ranges::any_of(policy.assignments, is_the_profiles));
    const bool is_dropped = is_agents && std::ranges::none_of(policy.assignments, is_named_for_it);
    if (is_dropped) policy.network.secret_sources.erase(secret.name);
    return is_dropped;
  });
}

// Each edit of the recipe gives a new tag. One that a sandbox still uses stays.
void remove_older_builds(const policy::ImageName& current, const image::ImageStore& store) {
  const std::string repository = current.text().substr(0, current.text().rfind(':') + 1);
  for (const image::StoredImage& image : store.list()) {
    for (const std::string& name : image.names) {
      if (!name.starts_with(repository) || name == current.text()) continue;
      try {
        remove_image(policy::ImageName(name), false);
      } catch (const Error& error) {
        debug("an older build stays: {}", error.what());
      }
    }
  }
}

}  // namespace

void prepare_devcontainer(BuildRequest request) {
  const policy::Devcontainer& container = *request.policy.devcontainer;
  const image::ImageStore store(request.place.state_directory.path);
  if (!container.makes_image || (!container.starts_afresh && store.try_find(request.name))) return;
  drop_agent_secrets(request.policy, request.place);
  request.policy.shown.clear();  // the image outlasts this run, and serves those without --show
  if (container.is_trusted) request.confirm_pull = [](const auto& /*images*/) { return true; };
  const policy::ImageName base = make_base_image(container, request, store);
  if (!container.features.empty()) install_features(container, base, request);
  if (container.build || !container.features.empty()) remove_older_builds(request.name, store);
}

}  // namespace cordon::ops
