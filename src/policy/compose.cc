#include "policy/compose.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/path.h"
#include "base/text.h"

namespace cordon::policy {
namespace {

constexpr std::array kIgnoredServiceKeys = {"env_file", "extends", "privileged", "cap_add",
                                            "devices",  "ports",   "secrets",    "security_opt"};

// No variable is set, so $NAME is empty, and ${NAME:-DEFAULT} is its default.
std::string interpolated(const Json& value, std::string_view key) {
  const auto is_in_name = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_';
  };
  const std::string whole = scalar_text(value, key);
  std::string result;
  std::string_view text = whole;
  for (size_t at = 0; (at = text.find('$')) != std::string_view::npos;) {
    result += text.substr(0, at);
    text.remove_prefix(at + 1);
    const size_t end = text.starts_with('{') ? text.find('}') : std::string_view::npos;
    size_t size = std::ranges::find_if_not(text, is_in_name) - text.begin();
    if (end != std::string_view::npos) {
      const size_t sign = text.substr(0, end).find_first_of("-+?");
      if (sign < end && text[sign] == '-') result += text.substr(sign + 1, end - sign - 1);
      size = end + 1;
    } else if (size == 0) {
      result += '$';
      size = text.starts_with('$') ? 1 : 0;
    }
    text.remove_prefix(size);
  }
  return result.append(text);
}

// An object, or a list of NAME=VALUE. A name alone would take the caller's value, and is left out.
Json compose_variables(const Json& value, std::string_view key) {
  Json::Object variables;
  if (value.is<Json::Object>()) {
    for (const auto& [name, each] : value.members()) {
      if (!each.is_null()) variables.emplace_back(name, interpolated(each, key));
    }
    return variables;
  }
  if (!value.is_null() && !value.is<Json::List>()) fail("{} must be a list or a mapping", key);
  for (const Json& item : value.items()) {
    const std::string text = interpolated(item, key);
    if (const size_t equals = text.find('='); equals != std::string::npos)
      variables.emplace_back(text.substr(0, equals), text.substr(equals + 1));
  }
  return variables;
}

std::string path_from(const std::string& directory, const std::string& path) {
  return normalize(path.starts_with('/') ? path : join(directory, path));
}

void add_service_build(const Json& build, const std::string& directory, DevcontainerFile& file) {
  if (build.is_null()) return;
  ContainerBuild parsed = file.build.value_or(ContainerBuild{"Dockerfile", directory});
  const Json& context = build.is<Json::Object>() ? build["context"] : build;
  if (!context.is_null()) parsed.context = path_from(directory, interpolated(context, "context"));
  if (!build["dockerfile"].is_null())
    parsed.dockerfile = interpolated(build["dockerfile"], "dockerfile");
  if (!build["target"].is_null()) parsed.target = interpolated(build["target"], "target");
  for (const auto& [name, value] :
       Json{{"args", compose_variables(build["args"], "args")}}.pairs("args"))
    parsed.arguments[name] = value;
  file.build = parsed;
}

// The bind that holds the workspaceFolder shows the project. Each volume is rewritten as a mount.
Json service_mounts(const Json& volumes, const std::string& directory, DevcontainerFile& file) {
  Json::List mounts;
  if (!volumes.is_null() && !volumes.is<Json::List>()) fail("volumes must be a list");
  for (const Json& volume : volumes.items()) {
    std::string source = interpolated(volume["source"], "volumes");
    std::string target = interpolated(volume["target"], "volumes");
    if (!volume.is<Json::Object>()) {
      const std::string text = interpolated(volume, "volumes");
      const std::vector<std::string_view> fields = split(text, ':');
      if (fields.empty()) continue;
      source = fields.size() > 1 ? fields[0] : "";
      target = fields[fields.size() > 1 ? 1 : 0];
    }
    const bool is_bind = source.find_first_of("./~") == 0;
    if (source.starts_with('.') && is_within(file.workspace_folder, normalize("/" + target))) {
      file.mount_source = path_from(directory, source);
      file.mount_target = target;
    } else {
      mounts.push_back(
          {{"type", is_bind ? "bind" : "volume"}, {"source", source}, {"target", target}});
    }
  }
  return mounts;
}

}  // namespace

void add_compose_service(const std::vector<Json>& documents, const std::string& directory,
                         DevcontainerFile& file) {
  ContainerSettings settings;
  for (const Json& document : documents) {
    if (!document["services"].is<Json::Object>()) continue;
    for (const auto& [name, service] : document["services"].members()) {
      if (name != file.service) {
        settings.merge({.ignored = {"the Compose service " + name}});
        continue;
      }
      if (!service["image"].is_null()) file.image = interpolated(service["image"], "image");
      add_service_build(service["build"], directory, file);
      settings.merge(parse_container_settings(
          {{"containerUser", interpolated(service["user"], "user")},
           {"containerEnv", compose_variables(service["environment"], "environment")},
           {"mounts", service_mounts(service["volumes"], directory, file)}}));
      for (const char* key : kIgnoredServiceKeys) {
        if (!service[key].is_blank())
          settings.merge({.ignored = {fmt::format("Compose's {}", key)}});
      }
    }
  }
  if (file.build) {
    file.build->dockerfile = path_from(file.build->context, file.build->dockerfile);
  } else if (file.image.empty()) {
    fail("its Compose files have no service '{}' with an image or a build", file.service);
  }
  settings.merge(file.settings);
  file.settings = std::move(settings);
}

}  // namespace cordon::policy
