#include "plan/host/tool_settings.h"

#include <algorithm>

#include "base/error.h"
#include "base/glob.h"
#include "base/text.h"
#include "masking/words.h"
#include "plan/host/entries.h"
#include "plan/host/settings_syntax.h"
#include "policy/tools.h"

namespace cordon::plan {
namespace {

bool has_evident_credential(std::string_view text) {
  for (std::string_view rest = text, word; !(word = masking::take_word(rest)).empty();) {
    if (masking::is_known_token(word)) return true;
  }
  return has_url_credential(text);
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the user's own file
Json without_secret_settings(const std::string& key, const Json& value) {
  if (value.is<std::string>()) {
    const std::string& text = value.string();
    // A version may be a commit's id, and a path may have any name.
    const bool may_look_random = key.empty() || key == "version" || key == "checksum" ||
                                 masking::starts_with_any(text, {"/", "~"});
    const bool is_secret = masking::is_secret_name(key) || has_evident_credential(text) ||
                           (!may_look_random && masking::looks_like_token(text));
    return is_secret ? Json() : value;
  }
  if (value.is<Json::List>()) {
    Json list = Json::array();
    for (const Json& item : value.items()) list.push_back(without_secret_settings(key, item));
    return list;
  }
  if (!value.is<Json::Object>()) return value;
  Json table = Json::Object();
  if (masking::is_secret_name(key)) return table;
  for (const auto& [name, member] : value.members()) {
    // These hold variables, headers or shell commands.
    if (!masking::ends_with_any(name, {"env", "headers", "postinstall", "command"}))
      table.set(name, without_secret_settings(name, member));
  }
  return table;
}

// A variable stays only if its value is plainly no secret. In other tables than [settings], a key
// is the name of a tool, such as 1password.
Json filtered_table(const std::string& name, const Json& table) {
  if (name == "settings" || !table.is<Json::Object>())
    return name == "env" ? Json() : without_secret_settings(name, table);
  Json kept;
  for (const auto& [key, value] : table.members()) {
    if (name != "env") {
      kept.set(key, without_secret_settings("", value));
    } else if (!masking::is_secret_name(key) && !value.is<Json::Object>() &&
               !value.is<Json::List>() && masking::is_harmless_value(text_of(value))) {
      kept.set(key, value);
    }
  }
  return kept;
}

std::string filtered_settings(const policy::Tool& tool, const std::string& path,
                              const std::string& text) {
  if (tool.kept_tables.empty()) {
    std::string kept;
    for (const std::string_view whole : split(text, '\n')) {
      const std::string_view line = trim(whole.substr(0, whole.find('#')));
      const size_t equals = line.find('=');
      const bool sets_secret =
          equals != std::string_view::npos && masking::is_secret_name(line.substr(0, equals));
      if (!line.empty() && !sets_secret && !has_evident_credential(line))
        kept.append(line).append("\n");
    }
    return kept;
  }
  const Json whole = parse_toml(text, path);
  Json kept;
  for (const std::string_view name : split(tool.kept_tables, ' '))
    kept.set(name, filtered_table(std::string(name), whole[name]));
  return format_toml(kept);
}

void copy_settings(const policy::Tool& tool, const Location& file, UserSettings& user,
                   Toolchains& toolchains) {
  try {
    std::string text = user.read(file.path);
    if (!text.empty()) text = filtered_settings(tool, file.path, text);
    if (!text.empty())
      toolchains.settings.push_back(
          {std::string(relative_to(file.inside, user.place().caller.home.path)), text});
  } catch (const Error& error) {
    toolchains.notices.push_back(
        fmt::format("{}'s settings are left out: {}", tool.name, error.what()));
  }
}

// mise keeps a link to each trusted path, and direnv a file that names it. The others are left out,
// as they would tell of the user's other projects.
void copy_trust(const Location& directory, const Place& place, Toolchains& toolchains) {
  const std::string& workspace = place.workspace.path;
  const auto applies = [&](std::string_view path) {
    if (base_name(path).starts_with(".env")) path = parent_of(path);
    return path.starts_with('/') && (is_within(path, workspace) || is_within(workspace, path));
  };
  for (const DirectoryEntry& entry : entries_of(directory.path)) {
    const std::string path = join(directory.path, entry.name);
    const std::string inside = join(directory.inside, entry.name);
    const std::string text =
        (S_ISLNK(entry.type) ? try_read_link : try_read_file)(kCurrentDirectory, path).value_or("");
    if (!applies(trim(text))) continue;
    if (S_ISLNK(entry.type)) {
      toolchains.aliases.push_back({inside, text});
    } else {
      toolchains.settings.push_back(
          {std::string(relative_to(inside, place.caller.home.path)), text});
    }
  }
}

}  // namespace

void add_tool_settings(UserSettings& user, Toolchains& toolchains) {
  for (const policy::Tool& tool : policy::kTools) {
    for (const std::string_view location : split(tool.settings, ' ')) {
      const Location file = user.locate(location);
      if (!has_wildcards(base_name(file.inside))) {
        copy_settings(tool, file, user, toolchains);
        continue;
      }
      for (const std::string& path :
           expand_pattern(std::string(parent_of(file.path)), base_name(file.path), false))
        copy_settings(tool, {path, join(parent_of(file.inside), base_name(path))}, user,
                      toolchains);
    }
    for (const std::string_view location : split(tool.trust, ' '))
      copy_trust(user.locate(location), user.place(), toolchains);
  }
}

}  // namespace cordon::plan
