#include "policy/devcontainer.h"

#include <algorithm>
#include <array>
#include <functional>

#include "base/path.h"
#include "base/text.h"
#include "policy/document.h"
#include "policy/host.h"

namespace cordon::policy {
namespace {

constexpr auto kStageKeys =
    std::to_array<std::string_view>({"onCreateCommand", "updateContentCommand", "postCreateCommand",
                                     "postStartCommand", "postAttachCommand"});
constexpr std::array kHostKeys = {"initializeCommand", "runArgs",   "privileged", "capAdd",
                                  "securityOpt",       "entrypoint"};
constexpr size_t kMaxFileBytes = 256 << 10;
constexpr size_t kMaxParallelCommands = 64;
// Expansion can double a text at each step.
constexpr size_t kMaxExpandedBytes = 128 << 10;

std::string optional_text(const Json& object, std::string_view key) {
  return object[key].is_null() ? "" : scalar_text(object[key], key);
}

// A single value counts as a list of one.
Json::List one_or_many(const Json& value) {
  return value.is_null() || value.is<Json::List>() ? value.items() : Json::List{value};
}

const Json::Object& object_at(const Json& object, std::string_view key) {
  if (!object[key].is_null() && !object[key].is<Json::Object>()) fail("{} must be an object", key);
  return object[key].members();
}

std::string checked_name(const std::string& name, std::string_view key) {
  if (name.empty() || name.find_first_of(std::string_view("=\0", 2)) != std::string::npos)
    fail("{}: '{}' cannot be a variable's name", key, name);
  return name;
}

void add_command(const std::string& name, const Json& value, LifecycleStep& step) {
  const std::string_view key = name_of(step.stage);
  LifecycleCommand command{name};
  if (value.is<Json::List>()) {
    for (const Json& word : value.items()) command.argv.push_back(scalar_text(word, key));
    command.text = shell_line(command.argv);
  } else if (value.is<std::string>()) {
    command.text = scalar_text(value, key);
    command.argv = {"/bin/sh", "-c", command.text};
  } else if (!value.is_null()) {
    fail("{} must be a string, a list of strings, or an object of those", key);
  }
  if (!trim(command.text).empty()) step.commands.push_back(std::move(command));
}

void parse_lifecycle(const Json& object, ContainerSettings& settings) {
  for (size_t index = 0; index < kStageKeys.size(); ++index) {
    LifecycleStep step{static_cast<LifecycleStage>(index)};
    const Json& value = object[name_of(step.stage)];
    if (value.is<Json::Object>()) {
      for (const auto& [name, each] : value.members()) add_command(name, each, step);
    } else {
      add_command("", value, step);
    }
    if (step.commands.size() > kMaxParallelCommands)
      fail("{} has more than {} commands", name_of(step.stage), kMaxParallelCommands);
    if (optional_text(object, "waitFor") == name_of(step.stage)) settings.wait_for = step.stage;
    if (!step.commands.empty()) settings.steps.push_back(std::move(step));
  }
}

// forwardPorts has [HOST:]PORT, where HOST may be another container. appPort has Docker's
// [[ADDRESS:]HOSTPORT:]PORT[/PROTOCOL], of which the address is never used.
void parse_ports(const Json& object, const char* key, ContainerSettings& settings) {
  for (const Json& item : one_or_many(object[key])) {
    const std::string written = scalar_text(item, key);
    std::vector<std::string_view> fields = split(written, ':');
    if (written.ends_with("/tcp")) fields.back().remove_suffix(std::string_view("/tcp").size());
    const std::optional<uint16_t> port = fields.empty() ? std::nullopt : parse_port(fields.back());
    const std::string_view before = fields.size() > 1 ? fields[fields.size() - 2] : "localhost";
    const std::optional<uint16_t> host_port =
        before == "localhost" || before == "127.0.0.1" ? port : parse_port(before);
    if (port && host_port) {
      settings.ports.push_back({*host_port, *port});
    } else {
      settings.ignored.push_back("the port " + written);
    }
  }
}

struct DockerMount {
  std::string type = "volume";
  std::string source;
  std::string target;
};

// Docker's --mount, or an object of the same fields.
DockerMount parse_mount(const Json& value, std::string_view key) {
  TextPairs fields;
  if (value.is<Json::Object>()) {
    for (const auto& [name, each] : value.members())
      fields.emplace_back(name, scalar_text(each, key));
  } else {
    const std::string text = scalar_text(value, key);
    for (const std::string_view field : split(text, ','))
      fields.emplace_back(trim(field.substr(0, field.find('='))),
                          field.substr(field.find('=') + 1));
  }
  DockerMount mount;
  for (const auto& [name, text] : fields) {
    if (name == "type") mount.type = text;
    if (name == "source" || name == "src") mount.source = text;
    if (name == "target" || name == "dst" || name == "destination") mount.target = text;
  }
  return mount;
}

void parse_mounts(const Json& object, ContainerSettings& settings) {
  for (const Json& item : one_or_many(object["mounts"])) {
    const DockerMount mount = parse_mount(item, "mounts");
    if (mount.type != "bind") {
      if (!mount.target.empty()) settings.volumes.push_back(mount.target);
      continue;
    }
    settings.binds.push_back(mount.source);
    settings.ignored.push_back("the mount of " + mount.source);
  }
}

std::optional<ContainerBuild> parse_build(const Json& object, ContainerSettings& settings) {
  object_at(object, "build");
  const Json& build = object["build"];
  // Older files have these two at the top.
  ContainerBuild parsed{optional_text(object, "dockerFile"), optional_text(object, "context")};
  if (build.find("dockerfile") != nullptr) parsed.dockerfile = optional_text(build, "dockerfile");
  if (build.find("context") != nullptr) parsed.context = optional_text(build, "context");
  if (parsed.dockerfile.empty()) return std::nullopt;
  parsed.target = optional_text(build, "target");
  for (const auto& [name, value] : object_at(build, "args"))
    parsed.arguments[checked_name(name, "build.args")] = scalar_text(value, "build.args");
  if (!build["options"].is_blank()) settings.ignored.emplace_back("build.options");
  return parsed;
}

// `replace` gets the fields of each ${KIND:NAME:DEFAULT}. If it gives nothing, that text stays.
using Replace = std::function<std::optional<std::string>(
    std::string_view kind, const std::string& name, std::string_view fallback)>;

std::string replace_variables(std::string_view text, const Replace& replace) {
  const auto take_field = [](std::string_view& rest) {
    const std::string_view field = rest.substr(0, rest.find(':'));
    rest.remove_prefix(std::min(field.size() + 1, rest.size()));
    return field;
  };
  std::string result;
  for (size_t end = 0; (end = text.find('}')) != std::string_view::npos;) {
    const size_t start = text.rfind("${", end);
    std::optional<std::string> value;
    if (start != std::string_view::npos) {
      std::string_view rest = text.substr(start + 2, end - start - 2);
      const std::string_view kind = take_field(rest);
      const std::string name(take_field(rest));
      value = replace(kind, name, rest);
    }
    result.append(text.substr(0, value ? start : end + 1)).append(value.value_or(""));
    if (result.size() > kMaxExpandedBytes)
      fail("a value is too long once its variables are expanded");
    text.remove_prefix(end + 1);
  }
  return result.append(text);
}

bool is_local(std::string_view kind) { return kind == "localEnv" || kind == "env"; }

// NOLINTNEXTLINE(misc-no-recursion): the parser bounds the depth
void find_local_variables(const Json& value, std::set<std::string>& names) {
  if (value.is<Json::Object>()) {
    for (const auto& [key, each] : value.members()) find_local_variables(each, names);
  } else if (value.is<Json::List>()) {
    for (const Json& each : value.items()) find_local_variables(each, names);
  } else if (value.is<std::string>()) {
    replace_variables(value.string(), [&](auto kind, const std::string& name, auto /*fallback*/) {
      if (is_local(kind) && !name.empty()) names.insert(name);
      return std::string();
    });
  }
}

}  // namespace

std::string_view name_of(LifecycleStage stage) { return kStageKeys.at(static_cast<size_t>(stage)); }

std::string scalar_text(const Json& value, std::string_view key) {
  if (value.is<Json::List>() || value.is<Json::Object>())
    fail("{} has a list or an object where a string must be", key);
  if (!value.is<std::string>()) return value.is_null() ? "" : value.dump();
  if (value.string().find('\0') != std::string::npos) fail("{} has a null byte", key);
  return value.string();
}

void ContainerSettings::merge(const ContainerSettings& later) {
  const auto extend = [](auto& list, const auto& more) {
    list.insert(list.end(), more.begin(), more.end());
  };
  if (!later.container_user.empty()) container_user = later.container_user;
  if (!later.remote_user.empty()) remote_user = later.remote_user;
  if (later.wait_for) wait_for = later.wait_for;
  extend(container_env, later.container_env);
  extend(remote_env, later.remote_env);
  extend(steps, later.steps);
  std::ranges::stable_sort(steps, {}, &LifecycleStep::stage);
  extend(ports, later.ports);
  extend(volumes, later.volumes);
  extend(binds, later.binds);
  for (const std::string& key : later.ignored) {
    if (std::ranges::count(ignored, key) == 0) ignored.push_back(key);
  }
}

std::vector<std::string> ContainerSettings::variable_names() const {
  std::set<std::string> names;
  for (const auto& [name, value] : container_env) names.insert(name);
  for (const auto& [name, value] : remote_env) names.insert(name);
  return {names.begin(), names.end()};
}

ContainerSettings parse_container_settings(const Json& object) {
  ContainerSettings settings{optional_text(object, "containerUser"),
                             optional_text(object, "remoteUser")};
  for (const auto& [name, value] : object_at(object, "containerEnv")) {
    settings.container_env.emplace_back(checked_name(name, "containerEnv"),
                                        scalar_text(value, "containerEnv"));
  }
  for (const auto& [name, value] : object_at(object, "remoteEnv")) {
    settings.remote_env.emplace_back(
        checked_name(name, "remoteEnv"),
        value.is_null() ? std::nullopt : std::optional(scalar_text(value, "remoteEnv")));
  }
  parse_lifecycle(object, settings);
  for (const char* key : kHostKeys) {
    const Json& value = object[key];
    if (!value.is_blank() && value != Json(false) && value != Json(""))
      settings.ignored.emplace_back(key);
  }
  parse_mounts(object, settings);
  for (const char* key : {"forwardPorts", "appPort"}) parse_ports(object, key, settings);
  return settings;
}

std::vector<Feature> parse_features(const Json& object, std::string_view key) {
  std::vector<Feature> features;
  for (const auto& [id, value] : object_at(object, key)) {
    if (value == Json(false)) continue;
    Feature& feature = features.emplace_back(Feature{scalar_text(id, key)});
    if (value.is<std::string>()) feature.options["version"] = scalar_text(value, id);
    if (!value.is<Json::Object>()) continue;
    for (const auto& [name, option] : value.members())
      feature.options[name] = scalar_text(option, id);
  }
  return features;
}

Json::List parse_metadata_label(std::string_view label) {
  return label.empty() ? Json::List() : one_or_many(Json::parse(label));
}

DevcontainerFile parse_devcontainer(std::string_view text) {
  if (text.size() > kMaxFileBytes) fail("it is larger than 256 KiB");
  const std::optional<Json> document = parse_document(DocumentSyntax::json, text);
  if (!document) fail("it is not a JSON object; comments and trailing commas are allowed");
  const Json& object = *document;
  DevcontainerFile file{.image = optional_text(object, "image"),
                        .service = optional_text(object, "service"),
                        .features = parse_features(object, "features"),
                        .feature_order = object.texts("overrideFeatureInstallOrder"),
                        .workspace_folder = optional_text(object, "workspaceFolder"),
                        .settings = parse_container_settings(object)};
  file.build = parse_build(object, file.settings);
  for (const Json& each : one_or_many(object["dockerComposeFile"]))
    file.compose_files.push_back(scalar_text(each, "dockerComposeFile"));
  if (file.image.empty() && !file.build && file.compose_files.empty())
    fail("it has none of image, build.dockerfile and dockerComposeFile");
  const DockerMount mount = parse_mount(object["workspaceMount"], "workspaceMount");
  file.mount_source = mount.type == "bind" ? mount.source : "";
  file.mount_target = mount.target;
  for (const char* key : {"image", "build", "features", "containerEnv", "remoteEnv",
                          "containerUser", "remoteUser", "workspaceFolder"})
    find_local_variables(object[key], file.local_variables);
  for (const std::string_view key : kStageKeys)
    find_local_variables(object[key], file.local_variables);
  return file;
}

std::string ContainerVariables::expand(std::string_view text,
                                       const std::vector<std::string>& environment) const {
  return replace_variables(
      text,
      [&](std::string_view kind, const std::string& name,
          std::string_view fallback) -> std::optional<std::string> {
        if (is_local(kind)) return local.contains(name) ? local.at(name) : std::string(fallback);
        if (kind == "containerEnv") {
          const auto found = std::ranges::find_if(
              environment.rbegin(), environment.rend(),
              [&](const std::string& each) { return each.starts_with(name + "="); });
          return found == environment.rend() ? std::string(fallback)
                                             : found->substr(name.size() + 1);
        }
        if (kind == "localWorkspaceFolder") return local_folder;
        if (kind == "localWorkspaceFolderBasename") return std::string(base_name(local_folder));
        if (kind == "containerWorkspaceFolder") return container_folder;
        if (kind == "containerWorkspaceFolderBasename") return container_folder_name;
        return kind == "devcontainerId" ? std::optional(id) : std::nullopt;
      });
}

}  // namespace cordon::policy
