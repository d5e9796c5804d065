#include "runtime/container_facts.h"

#include "plan/devcontainer_plan.h"

namespace cordon::runtime {
namespace {

// Trust is for the project's file, so the label's ports never count.
policy::ContainerSettings settings_in_label(const image::StoredImage& image) {
  policy::ContainerSettings settings;
  const Json labels = image.configuration()["config"]["Labels"];
  const std::string label = labels.text(policy::kMetadataLabel, "");
  for (const Json& entry : policy::parse_metadata_label(label))
    settings.merge(policy::parse_container_settings(entry));
  for (const policy::ForwardedPort& each : std::exchange(settings.ports, {}))
    settings.ignored.push_back(fmt::format("the image's port {}", each.port));
  return settings;
}

}  // namespace

void add_container_facts(const policy::Policy& policy, const image::StoredImage* image,
                         plan::Facts& facts) {
  const policy::Devcontainer& container = *policy.devcontainer;
  policy::ContainerSettings& settings = facts.container_settings;
  try {
    if (image != nullptr) settings = settings_in_label(*image);
  } catch (const Error& error) {
    fail("the label {} of {}: {}", policy::kMetadataLabel, policy.image.value().text(),
         error.what());
  }
  settings.merge(container.settings);
  const std::string user = container.variables.expand(settings.user());
  if (image == nullptr) {
    const std::string name = policy.user.value_or(user);
    facts.image = {.name = policy.image.value().text(), .accounts = "root:x:0:0::/root:\n"};
    if (!name.empty())
      facts.image->accounts += name.substr(0, name.find(':')) + ":x:1000:1000:::\n";
  }
  plan::ImageFacts& result = facts.image.value();
  if (!user.empty()) result.user = user;
  if (result.user.empty()) result.user = "root";
  result.workdir.clear();
  result.environment =
      plan::container_environment(std::move(result.environment), settings, container.variables);
}

}  // namespace cordon::runtime
