#include "plan/layers/devcontainer_layer.h"

#include <algorithm>
#include <cctype>
#include <memory>

#include "base/codec.h"
#include "base/hash.h"
#include "base/text.h"
#include "masking/masking.h"
#include "plan/host/policy_files.h"
#include "plan/layers/devcontainer_file.h"
#include "policy/settings.h"
#include "sys/process.h"

namespace cordon::plan {
namespace {

// Which layer has last set one of `options`: 1 for an inherited one, 2 for a file, 3 for a flag.
int layer_of(const policy::Policy& policy, std::initializer_list<std::string_view> options) {
  int layer = 0;
  for (const policy::Assignment& each : policy.assignments) {
    if (std::ranges::count(options, each.option()) == 0) continue;
    layer = each.origin.empty() ? 3 : 2;
    if (each.is_inherited) layer = 1;
  }
  return layer;
}

int devcontainer_layer(const policy::Policy& policy) {
  return layer_of(policy, {"devcontainer", "devcontainer-file"});
}

// Empty if the project has none, and only the user's settings for all projects ask for it.
std::string choose_devcontainer(const policy::Policy& policy, const Place& place) {
  if (!policy.devcontainer_file.empty()) return named_devcontainer(policy.devcontainer_file, place);
  const std::string& workspace = place.workspace.path;
  std::vector<std::string> paths = find_devcontainer_files(workspace);
  if (paths.empty() && devcontainer_layer(policy) == 1) return "";
  if (paths.empty())
    fail("--devcontainer: {} has no .devcontainer/devcontainer.json or .devcontainer.json",
         workspace);
  if (paths.size() == 1 || std::ranges::count(relative_to(paths.front(), workspace), '/') < 2)
    return paths.front();
  for (std::string& path : paths) path = std::string(relative_to(path, workspace));
  fail("the project has several dev containers; choose with --devcontainer-file: {}",
       first_few(paths, 8));
}

class DevcontainerLayer {
 public:
  DevcontainerLayer(ProjectDevcontainer project, const Ceiling& ceiling, const Place& place,
                    policy::Policy& policy, std::vector<policy::Assignment>& forbidden)
      : project_(std::move(project)),
        ceiling_(ceiling),
        place_(place),
        policy_(policy),
        forbidden_(forbidden),
        result_{.path = project_.path,
                .is_trusted = project_.trust == ProjectPolicy::Trust::given,
                .feature_order = project_.file.feature_order,
                .settings = project_.file.settings,
                .variables = project_.variables} {}

  void apply(bool is_whole) {
    check_nothing_hidden_is_read();
    grant_variables();
    place_workspace();
    describe_image();
    if (!is_whole) choose_image();
    result_.makes_image =
        policy_.image && policy_.image->text() == policy::ImageName(image_name()).text();
    publish_ports();
    grant_sudo();
    warn_of_withheld();
    std::ranges::copy(project_.files, std::back_inserter(policy_.files));
    policy_.devcontainer = std::make_shared<const policy::Devcontainer>(std::move(result_));
  }

 private:
  [[nodiscard]] policy::Assignment from_file(std::string_view option, std::string value) const {
    policy::Assignment assignment = policy::assignment_of(option, std::move(value));
    assignment.origin = project_.path;
    return assignment;
  }

  bool is_admitted(const policy::Assignment& assignment) {
    if (ceiling_.admits(assignment)) return true;
    forbidden_.push_back(assignment);
    return false;
  }

  // Otherwise the file could name a hidden Compose file or Dockerfile, and get its variables.
  void check_nothing_hidden_is_read() const {
    if (result_.is_trusted) return;
    for (const std::string& path : project_.files) {
      const std::string real = resolve_path(path).path;
      if (is_within_any(real, hidden_.paths) ||
          masking::classify_secret_file(relative_to(real, place_.workspace.path)) !=
              masking::SecretFile::none)
        fail("{} is hidden or masked, so it is read only after `{}`", path,
             trust_command_for(project_.path, place_));
    }
  }

  [[nodiscard]] bool holds_secret(const std::string& name) const {
    const auto is_its_source = [&](const auto& entry) {
      return entry.second.kind == policy::SecretSource::Kind::variable && entry.second.text == name;
    };
    return std::ranges::count(policy_.network.secrets, name, &policy::SecretUse::name) > 0 ||
           std::ranges::any_of(policy_.network.secret_sources, is_its_source);
  }

  // A variable that is not set withholds nothing. The name of a secret gets its placeholder anyway.
  void grant_variables() {
    for (const std::string& name : project_.file.local_variables) {
      const std::string value = environment_value(name.c_str());
      if (value.empty() || holds_secret(name)) continue;
      if (!result_.is_trusted) {
        withheld_.push_back(fmt::format("${{localEnv:{}}}", name));
      } else if (is_admitted(from_file("env", name))) {
        result_.variables.local[name] = value;
      }
    }
  }

  // The project stays at its own path. Where the file expects it, there is a link.
  void place_workspace() {
    const policy::DevcontainerFile& file = project_.file;
    const std::string& workspace = place_.workspace.path;
    policy::ContainerVariables& variables = result_.variables;
    const auto inside = [&](const std::string& path) {
      return normalize("/" + variables.expand(path));
    };
    std::string target = file.mount_target.empty() ? join("/workspaces", base_name(workspace))
                                                   : inside(file.mount_target);
    const std::string folder =
        file.workspace_folder.empty() ? target : inside(file.workspace_folder);
    std::string source = file.mount_source.empty() ? workspace : inside(file.mount_source);
    // The file may mount a directory above the project, and name the project beneath it.
    if (is_within(workspace, source)) {
      target = rebase_path(workspace, source, target);
      source = workspace;
    }
    if (!is_within(source, workspace)) {
      result_.settings.ignored.push_back("the mount of " + source);
      source = workspace;
    }
    result_.link = is_within(folder, target) ? target : folder;
    result_.link_target = source;
    variables.container_folder = rebase_path(folder, result_.link, source);
    variables.container_folder_name = base_name(folder);
    if (!policy_.workdir && place_.current_directory == workspace &&
        variables.container_folder != workspace)
      policy_.workdir = variables.container_folder;
  }

  void describe_image() {
    const auto expand_all = [this](std::map<std::string, std::string>& values) {
      for (auto& [name, value] : values) value = result_.variables.expand(value);
    };
    result_.image = result_.variables.expand(project_.file.image);
    result_.build = project_.file.build;
    if (result_.build) expand_all(result_.build->arguments);
    result_.features = project_.file.features;
    for (policy::Feature& feature : result_.features) expand_all(feature.options);
  }

  // A built image's tag is a hash of the recipe, so a start can tell that it is there. The name
  // has a hash of the file's path, so that no project can make another's image.
  [[nodiscard]] std::string image_name() const {
    if (!result_.build && result_.features.empty()) return result_.image;
    std::vector<std::string> recipe = {result_.image};
    const auto add_all = [&](const std::map<std::string, std::string>& values) {
      for (const auto& [name, value] : values) recipe.insert(recipe.end(), {name, value});
    };
    const auto add_hidden = [&](const std::string& directory) {
      for (const auto& [path, kind] : hidden_.paths) {
        if (is_within(path, directory) || is_within(directory, path)) recipe.push_back(path);
      }
    };
    if (const std::optional<policy::ContainerBuild>& build = result_.build) {
      recipe.insert(recipe.end(), {build->context, build->target, build->text});
      add_all(build->arguments);
      add_hidden(build->context);
    }
    for (const policy::Feature& feature : result_.features) {
      recipe.insert(recipe.end(),
                    {feature.id, result_.settings.container_user, result_.settings.remote_user});
      add_all(feature.options);
      if (feature.id.starts_with('.'))
        add_hidden(resolve_path(join(parent_of(project_.path), feature.id)).path);
    }
    recipe.insert(recipe.end(), result_.feature_order.begin(), result_.feature_order.end());
    recipe.insert(recipe.end(), project_.feature_texts.begin(), project_.feature_texts.end());
    std::string project = lower_case(base_name(place_.workspace.path).substr(0, 40));
    std::erase_if(project,
                  [](unsigned char letter) { return letter >= 0x80 || std::isalnum(letter) == 0; });
    return fmt::format("devcontainer/{}-{}:{}", project.empty() ? "project" : project,
                       sha256_hex(project_.path).substr(0, 12),
                       sha256_hex(encoded(recipe)).substr(0, 12));
  }

  void choose_image() {
    if (layer_of(policy_, {"image"}) >= devcontainer_layer(policy_)) return;
    const policy::Assignment image = from_file("image", image_name());
    if (!ceiling_.admits(image)) fail("{} forbids its image, {}", kCeilingFile, image.value);
    policy_.assign(image);
  }

  void publish_ports() {
    std::vector<policy::Publication>& published = policy_.network.published;
    for (const policy::ForwardedPort& each : project_.file.settings.ports) {
      if (std::ranges::count(published, each.port, &policy::Publication::port) > 0) continue;
      const policy::Assignment publish =
          from_file("publish", fmt::format("{}:{}", each.host_port, each.port));
      if (!result_.is_trusted) {
        withheld_.push_back(fmt::format("the port {}", each.port));
      } else if (is_admitted(publish)) {
        policy_.assign(publish);
        published.back().may_move = true;
      }
    }
  }

  // A dev container's user expects it.
  void grant_sudo() {
    if (layer_of(policy_, {"sudo"}) > 0) return;
    const policy::Assignment sudo = from_file("sudo", "true");
    if (result_.is_trusted && ceiling_.admits(sudo)) policy_.assign(sudo);
    const auto uses_it = [](const policy::LifecycleStep& step) {
      return std::ranges::any_of(step.commands, [](const policy::LifecycleCommand& command) {
        return command.text.find("sudo ") != std::string::npos;
      });
    };
    if (!result_.is_trusted && std::ranges::any_of(result_.settings.steps, uses_it))
      withheld_.emplace_back("sudo");
  }

  void warn_of_withheld() {
    if (withheld_.empty()) return;
    policy_.notices.push_back(fmt::format(
        "{} {}, so this is left out until you run `{}`: {}",
        relative_to(project_.path, place_.workspace.path),
        project_.trust == ProjectPolicy::Trust::none ? "is not trusted"
                                                     : "has changed since you trusted it",
        trust_command_for(project_.path, place_), first_few(withheld_, 8)));
  }

  ProjectDevcontainer project_;
  const Ceiling& ceiling_;
  const Place& place_;
  policy::Policy& policy_;
  std::vector<policy::Assignment>& forbidden_;
  HiddenPaths hidden_ = find_withheld(policy_, place_.workspace.path, place_);
  policy::Devcontainer result_;
  std::vector<std::string> withheld_;
};

}  // namespace

void add_devcontainer(const Ceiling& ceiling, const Place& place, bool is_whole,
                      policy::Policy& policy, std::vector<policy::Assignment>& forbidden) {
  if (!policy.uses_devcontainer) return;
  const std::string path = choose_devcontainer(policy, place);
  if (path.empty()) return;
  ProjectDevcontainer project = read_devcontainer(path, place);
  try {
    DevcontainerLayer(std::move(project), ceiling, place, policy, forbidden).apply(is_whole);
  } catch (const Error& error) {
    fail("{}: {}", path, error.what());
  }
}

}  // namespace cordon::plan
