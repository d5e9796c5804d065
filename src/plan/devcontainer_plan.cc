#include "plan/devcontainer_plan.h"

#include <algorithm>

#include "base/codec.h"
#include "base/hash.h"
#include "base/text.h"
#include "sys/subprocess.h"

namespace cordon::plan {
namespace {

// Checkpoints and forks copy it, as they do an image's layer.
constexpr const char* kLifecycleRecords = "trees/devcontainer/upper";

// The link may replace a part of the image or of the private home, and nothing else.
bool has_room_for_link(const std::string& path, MountTree& tree) {
  const Mount* cover = tree.mount_containing(path);
  return (cover == nullptr || cover->source == tree.plan().home) && !is_within(path, "/sys") &&
         !tree.has_mount_within(path);
}

// Later commands expect to find a volume's directory, even where it is no mount.
policy::LifecycleStep step_for_volumes(const std::vector<std::string>& volumes) {
  Argv argv = {"/bin/sh", "-c", "mkdir -p -- \"$@\" 2>/dev/null; true", "sh"};
  append(argv, volumes);
  return {policy::LifecycleStage::on_create,
          {{"volumes", argv, "mkdir -p " + join_strings(volumes, " ")}}};
}

// A volume outlasts the image, so it is stored beside that. One in the private home or in the
// workspace is an ordinary directory there, and is returned.
std::vector<std::string> add_volumes(const Facts& facts, DevcontainerPlan& planned, MountTree& tree,
                                     std::vector<std::string>& ignored) {
  std::vector<std::string> plain;
  for (const std::string& written : planned.settings.volumes) {
    const policy::Devcontainer& source = *planned.source;
    std::string target = normalize("/" + source.variables.expand(written));
    if (!planned.link.empty() && is_within(target, planned.link))
      target = rebase_path(target, planned.link, source.link_target);
    if (tree.mount_containing(target) == nullptr && has_room_for_link(target, tree)) {
      const std::string storage = fmt::format("{}/trees/{}{}", facts.storage.directory,
                                              kVolumePrefix, sha256_hex(target).substr(0, 16));
      tree.add({Mount::Kind::storage, target, join(storage, kVolumeFiles),
                MountReason::of_option("--devcontainer"), true});
      planned.volumes.push_back({target, storage});
      continue;
    }
    if (is_within(target, tree.plan().workspace))
      ignored.push_back(fmt::format("the volume at {}, whose files are staged", target));
    plain.push_back(std::move(target));
  }
  return plain;
}

PlannedStep plan_step(const policy::LifecycleStep& step, const policy::Devcontainer& source,
                      const Facts& facts) {
  const ImageFacts& image = facts.image.value();
  PlannedStep planned{step};
  std::vector<std::string> identity = {image.id, std::string(policy::name_of(step.stage))};
  for (policy::LifecycleCommand& command : planned.commands) {
    identity.push_back(command.text);
    for (std::string& word : command.argv) word = source.variables.expand(word, image.environment);
  }
  if (step.stage < policy::LifecycleStage::post_start) {
    planned.record = fmt::format("{}/{}/{}", facts.storage.directory, kLifecycleRecords,
                                 sha256_hex(encoded(identity)).substr(0, 32));
  }
  return planned;
}

}  // namespace

std::vector<std::string> container_environment(std::vector<std::string> environment,
                                               const policy::ContainerSettings& settings,
                                               const policy::ContainerVariables& variables) {
  const auto sets_path = [](const std::string& each) { return each.starts_with("PATH="); };
  if (std::ranges::none_of(environment, sets_path))
    environment.emplace_back("PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
  Argv changes;
  for (const auto& [name, value] : settings.container_env)
    changes.push_back(name + "=" + variables.expand(value, environment));
  environment = with_changes(std::move(environment), std::exchange(changes, {}));
  for (const auto& [name, value] : settings.remote_env)
    changes.push_back(value ? name + "=" + variables.expand(*value, environment) : name);
  return with_changes(std::move(environment), changes);
}

void plan_devcontainer(const policy::Policy& policy, const Facts& facts, MountTree& tree) {
  if (!policy.devcontainer) return;
  if (!facts.image)
    throw Unsupported("cannot run a --devcontainer, whose image is on this machine");
  const policy::Devcontainer& source = *policy.devcontainer;
  DevcontainerPlan planned{policy.devcontainer, facts.container_settings, !facts.image->id.empty()};
  std::vector<std::string> ignored = planned.settings.ignored;
  if (has_room_for_link(source.link, tree)) {
    planned.link = source.link;
    tree.add({Mount::Kind::link, source.link, source.link_target,
              MountReason::of_option("--devcontainer")});
  } else if (source.link != source.link_target) {
    ignored.push_back(fmt::format("the path {} for the project", source.link));
  }
  if (const std::vector<std::string> plain = add_volumes(facts, planned, tree, ignored);
      !plain.empty())
    planned.steps.push_back(plan_step(step_for_volumes(plain), source, facts));
  for (const policy::LifecycleStep& step : planned.settings.steps)
    planned.steps.push_back(plan_step(step, source, facts));
  Plan& plan = tree.plan();
  if (!ignored.empty())
    plan.notices.push_back("ignored in the dev container: " + first_few(std::move(ignored), 8));
  plan.devcontainer = std::make_shared<const DevcontainerPlan>(std::move(planned));
}

}  // namespace cordon::plan
