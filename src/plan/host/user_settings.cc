#include "plan/host/user_settings.h"

#include <algorithm>
#include <array>
#include <functional>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/glob.h"
#include "base/text.h"
#include "base/wall_clock.h"
#include "masking/words.h"
#include "plan/host/answer_cache.h"
#include "plan/host/entries.h"
#include "plan/host/settings_syntax.h"
#include "policy/plain_text.h"
#include "policy/tools.h"
#include "sys/process.h"
#include "sys/subprocess.h"

namespace cordon::plan {
namespace {

struct BaseDirectory {
  std::string_view name;
  const char* variable;
  const char* in_home;
};
constexpr auto kBaseDirectories = std::to_array<BaseDirectory>({
    {"%cache", "XDG_CACHE_HOME", ".cache"},
    {"%config", "XDG_CONFIG_HOME", ".config"},
    {"%data", "XDG_DATA_HOME", ".local/share"},
    {"%state", "XDG_STATE_HOME", ".local/state"},
});

// npm also reads its variables in lower case. Under `npm run`, those repeat the project's .npmrc.
std::string tool_variable(std::string_view written) {
  const std::string name(written);
  const bool is_under_npm = !environment_value("npm_execpath").empty();
  if (is_under_npm && name.starts_with("pnpm_")) return "";
  const std::string value = environment_value(name.c_str());
  return value.empty() && name.starts_with("NPM_CONFIG_") && !is_under_npm
             ? environment_value(lower_case(name).c_str())
             : value;
}

// NOLINTBEGIN(misc-no-recursion): as deep as the user's own file
// Of two lists, the items of `over` come first.
void merge_settings(Json& base, const Json& over) {
  if (base.is<Json::Object>() && over.is<Json::Object>()) {
    for (const auto& [key, value] : over.members()) merge_settings(base.member(key), value);
  } else if (base.is<Json::List>() && over.is<Json::List>()) {
    const Json earlier = std::exchange(base, over);
    for (const Json& item : earlier.items()) base.push_back(item);
  } else {
    base = over;
  }
}

Json with_strings(const Json& value, const std::function<std::string(const std::string&)>& change) {
  if (value.is<std::string>()) return change(value.string());
  if (value.is<Json::List>()) {
    Json list = Json::array();
    for (const Json& item : value.items()) list.push_back(with_strings(item, change));
    return list;
  }
  if (!value.is<Json::Object>()) return value;
  Json object = Json::Object();
  for (const auto& [key, member] : value.members())
    object.set(change(key), with_strings(member, change));
  return object;
}
// NOLINTEND(misc-no-recursion)

std::string setting_at(const Json& settings, std::string_view key) {
  const Json* value = settings.find(key);
  if (value != nullptr) return text_of(*value);
  value = &settings;
  for (const std::string_view part : split(key, '.')) value = &(*value)[part];
  return text_of(*value);
}

std::string with_variables(std::string text, bool spares_path) {
  constexpr size_t kNone = std::string::npos;
  for (size_t at = 0; (at = text.find("${", at)) != kNone;) {
    const size_t end = text.find('}', at);
    if (end == kNone) break;
    const size_t scheme = text.rfind("://", at);
    if (spares_path && text.find('/', scheme == kNone ? 0 : scheme + 3) < at) {
      at = end;
      continue;
    }
    std::string inner = text.substr(at + 2, end - at - 2);
    if (inner.starts_with("env.")) inner.erase(0, 4);
    const std::string name = inner.substr(0, inner.find_first_of(":-?"));
    std::string value = environment_value(name == "user.home" ? "HOME" : name.c_str());
    if (const size_t dash = inner.find('-'); value.empty() && dash != kNone)
      value = inner.substr(dash + 1);
    text.replace(at, end + 1 - at, value);
    at += value.size();
  }
  return text;
}

}  // namespace

std::string expand_variables(std::string text) { return with_variables(std::move(text), false); }

std::string expand_variables_in_url(std::string url) {
  return with_variables(std::move(url), true);
}

bool has_url_credential(std::string_view text) {
  for (size_t at = 0; (at = text.find("://", at)) != std::string_view::npos;) {
    at += 3;
    const std::string_view authority = text.substr(at, text.find_first_of("/ \t\n\"'", at) - at);
    const size_t end = authority.rfind('@');
    if (end == std::string_view::npos) continue;
    const std::string_view user = authority.substr(0, end);
    if (masking::has(user, ":") || masking::looks_like_token(user)) return true;
  }
  return false;
}

std::vector<std::string> expand_pattern(const std::string& root, std::string_view pattern,
                                        bool wants_directories) {
  std::vector<std::string> paths = {root};
  const std::vector<std::string_view> parts = split(pattern, '/');
  for (const std::string_view& part : parts) {
    const bool is_directory = wants_directories || &part != &parts.back();
    for (const std::string& parent : std::exchange(paths, {})) {
      if (!has_wildcards(part)) {
        paths.push_back(join(parent, part));
        continue;
      }
      for (const DirectoryEntry& entry : entries_of(parent)) {
        if (S_ISDIR(entry.type) == is_directory && name_matches(part, entry.name))
          paths.push_back(join(parent, entry.name));
      }
    }
  }
  return paths;
}

// A file in a directory that a sandbox could write counts only if it is older than that grant.
bool UserSettings::is_own(const std::string& path) {
  if (!path.starts_with('/') || !try_stat(kCurrentDirectory, path)) return false;
  const ResolvedPath file = resolve_path(path);
  const auto is_planted = [&](const std::string& step) {
    if (is_within(step, place_.workspace.path)) return true;
    const int64_t changed = nanoseconds(try_stat(kCurrentDirectory, step).value_or(Stat{}).st_ctim);
    const auto opened = std::ranges::find_if(place_.writable, [&](const auto& directory) {
      return is_within(step, directory.first) && changed >= directory.second;
    });
    if (opened == place_.writable.end()) return false;
    notices.push_back(fmt::format(
        "{} is not read, as it has changed since a sandbox could write {}", path, opened->first));
    return true;
  };
  return file.exists() && !is_planted(file.path) &&
         std::ranges::none_of(file.links, is_planted, &Link::path);
}

std::string UserSettings::read(const std::string& path) {
  if (!is_own(path)) return "";
  files.push_back(path);
  return policy::plain_text(try_read_file(kCurrentDirectory, path).value_or(""), path);
}

// The file may hold tokens, so the cache keeps each string as its offset and length in the text.
Json UserSettings::cached_yaml(const std::string& text, const std::string& source) const {
  if (trim(text).empty()) return {};
  std::optional<Json> parsed;
  const auto parse = [&]() -> std::optional<std::string> {
    parsed = parse_yaml(text, source);
    bool is_verbatim = true;
    const Json offsets = with_strings(*parsed, [&](const std::string& each) {
      is_verbatim &= text.find(each) != std::string::npos;
      return fmt::format("{} {}", text.find(each), each.size());
    });
    return is_verbatim ? std::optional(offsets.dump()) : std::nullopt;
  };
  const std::optional<std::string> stored = cached_answer(place_, "yaml " + text, {}, parse);
  if (parsed) return *parsed;
  return with_strings(Json::parse_or_null(stored.value_or("")), [&](std::string_view span) {
    const size_t space = span.find(' ');
    return text.substr(
        std::min(parse_number<size_t>(span.substr(0, space)).value_or(0), text.size()),
        parse_number<size_t>(span.substr(space + 1)).value_or(0));
  });
}

Json UserSettings::read_yaml(const std::string& path) { return cached_yaml(read(path), path); }

Json UserSettings::ask_yaml(const std::vector<std::string>& command) {
  return cached_yaml(ask(command), fmt::format("what `{}` printed", command.front()));
}

std::string UserSettings::find_own_program(const std::string& name) {
  const std::string search_path = environment_value("PATH");
  for (const std::string_view directory : split(search_path, ':')) {
    const std::optional<std::string> program = find_program(name, std::string(directory));
    if (program && is_own(*program)) return *program;
  }
  return "";
}

std::string UserSettings::ask(std::vector<std::string> command) {
  command.front() = find_own_program(command.front());
  if (command.front().empty()) return "";
  const auto run = [&]() -> std::optional<std::string> {
    std::vector<std::string> directories;
    const std::string search_path = environment_value("PATH");
    for (const std::string_view directory : split(search_path, ':')) {
      if (UserSettings(place_).is_own(std::string(directory))) directories.emplace_back(directory);
    }
    ProgramResult result = run_program(
        {.argv = command,
         .environment = {"PATH=" + join_strings(directories, ":"),
                         "HOME=" + place_.caller.home.path, "npm_config_update_notifier=false",
                         "npm_config_logs_max=0", "npm_config_userconfig=/dev/null"},
         .output = kCaptured,
         .stays_attached = true});
    return result.status == 0 ? std::optional(std::move(result.output)) : std::nullopt;
  };
  // A distribution or an installer sets npm's defaults in a file beside its bin directory.
  std::vector<std::string> inputs = files;
  inputs.push_back(command.front());
  inputs.push_back(join(parent_of(parent_of(resolve_path(command.front()).path)), "npmrc"));
  return cached_answer(place_, shell_line(command), inputs, run).value_or("");
}

// NOLINTBEGIN(misc-no-recursion): no `configuration` refers to a setting
std::string UserSettings::expand(std::string_view alternative) {
  const std::string& home = place_.caller.home.path;
  if (alternative.starts_with('/')) return std::string(alternative);
  const std::string_view start = alternative.substr(0, alternative.find('/'));
  std::string top(start);
  if (start.starts_with('$')) {
    top = tool_variable(start.substr(1));
  } else if (start.starts_with('%')) {
    const auto* base = std::ranges::find(kBaseDirectories, start, &BaseDirectory::name);
    top = environment_value(base->variable);
    if (!top.starts_with('/')) top = join(home, base->in_home);
  } else if (start.starts_with('{')) {
    const std::string_view tool = start.substr(1, start.find(':') - 1);
    const std::string key(start.substr(tool.size() + 2, start.size() - tool.size() - 3));
    top = tool == "program" ? find_own_program(key) : expand_variables(setting_at(of(tool), key));
    if (tool == "program" && !top.empty())
      top = std::string(parent_of(parent_of(resolve_path(top).path)));
    if (key == "GOPATH") top.resize(std::min(top.size(), top.find(':')));  // it is a list
  }
  if (!top.starts_with('/') && top != "~" && !top.starts_with("~/")) return "";
  return normalize(absolute_path(top, "/", home) + std::string(alternative.substr(start.size())));
}

Location UserSettings::locate(std::string_view location) {
  const std::vector<std::string_view> alternatives = split(location, '|');
  Location found;
  for (const std::string_view alternative : alternatives) {
    if (found.path.empty()) found.path = expand(alternative);
  }
  const std::string_view last = alternatives.back();
  found.inside = last.starts_with('~') ? expand(last) : found.path;
  for (const BaseDirectory& base : kBaseDirectories) {
    if (last.starts_with(base.name))
      found.inside = join(place_.caller.home.path, base.in_home).append(last, base.name.size());
  }
  return found;
}

const Json& UserSettings::of(std::string_view tool) {
  using enum policy::Tool::Syntax;
  if (const auto known = by_tool_.find(tool); known != by_tool_.end()) return known->second;
  const policy::Tool& row = *policy::find_tool(tool);
  Json settings = Json::Object();
  for (const std::string_view location : split(row.configuration, ' ')) {
    const std::string path = locate(location).path;
    const std::string text = read(path);
    if (text.empty()) continue;
    Json more;
    switch (row.syntax) {
      case ini: more = parse_ini(text, "="); break;
      case words: more = parse_ini(text, " \t"); break;
      case toml: more = parse_toml(text, path); break;
      case yaml: more = cached_yaml(text, path); break;
      case xml: more = parse_xml(text, path); break;
    }
    if (more.is<Json::Object>()) merge_settings(settings, more);
    origins_[row.name] = path;
  }
  for (const std::string_view each : split(row.overrides, ' ')) {
    const size_t equals = each.find('=');
    if (std::string value = tool_variable(each.substr(0, equals)); !value.empty())
      settings.set(each.substr(equals + 1), std::move(value));
  }
  return by_tool_[row.name] = std::move(settings);
}
// NOLINTEND(misc-no-recursion)

std::string UserSettings::origin_of(std::string_view tool) {
  of(tool);
  const auto found = origins_.find(tool);
  return found != origins_.end() ? found->second : fmt::format("{}'s variables", tool);
}

}  // namespace cordon::plan
