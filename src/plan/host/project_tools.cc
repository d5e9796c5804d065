#include "plan/host/project_tools.h"

#include <algorithm>

#include "base/glob.h"
#include "base/text.h"
#include "plan/host/mirrors.h"
#include "plan/host/user_settings.h"
#include "sys/files.h"

namespace cordon::plan {
namespace {

void collect_names(FdRef directory, int levels, std::set<std::string>& names) {
  for (const DirectoryEntry& entry : list_directory(directory)) {
    if (!S_ISDIR(entry.type)) {
      names.insert(entry.name);
    } else if (entry.name == ".env") {
      names.insert(".env/");  // usually a Python virtual environment
    } else if (levels > 0 &&
               !matches_any_name(".* node_modules vendor target build dist venv third_party",
                                 entry.name)) {
      if (const Fd inner = try_open_beneath(directory, entry.name, kOpenDirectory))
        collect_names(inner, levels - 1, names);
    }
  }
}

bool downloads_from(const policy::Tool& tool, const std::vector<std::string>& hosts,
                    const Place& place) {
  const std::string_view preset = tool.source.empty() ? tool.rules : tool.source;
  policy::RuleList list;
  list.add(preset);
  for (const auto& found :
       {find_mirrors(preset, {}, place).hosts, find_default_hosts(preset, place)}) {
    for (const policy::Destination& each : found) list.add(each.text());
  }
  return std::ranges::any_of(hosts, [&](const std::string& written) {
    const std::optional<policy::Host> host = policy::parse_host(written);
    return host && std::ranges::any_of(list.rules, [&](const policy::Rule& rule) {
             return rule.target.has_host(*host);
           });
  });
}

}  // namespace

std::set<std::string> project_file_names(const std::string& workspace) {
  std::set<std::string> names;
  collect_names(open_file(kCurrentDirectory, workspace, kOpenDirectory), 3, names);
  return names;
}

bool matches_any_name(std::string_view patterns, const std::string& name) {
  return std::ranges::any_of(split(patterns, ' '),
                             [&](std::string_view pattern) { return name_matches(pattern, name); });
}

std::vector<ProjectTool> find_project_tools(const std::set<std::string>& names) {
  const auto first_match = [&](std::string_view patterns) {
    const auto found = std::ranges::find_if(
        names, [&](const std::string& name) { return matches_any_name(patterns, name); });
    return found != names.end() ? *found : "";
  };
  std::vector<ProjectTool> tools;
  for (const policy::Tool& tool : policy::kTools) {
    const auto is_locked_rival = [&](const policy::Tool& other) {
      return other.rules == tool.rules && !first_match(other.lock_files).empty();
    };
    const std::string file = first_match(tool.project_files);
    const std::string lock = first_match(tool.lock_files);
    if (file.empty() && lock.empty()) continue;
    tools.push_back({&tool, file.empty() ? lock : file,
                     !tool.caches.empty() &&
                         (!lock.empty() || std::ranges::none_of(policy::kTools, is_locked_rival))});
  }
  return tools;
}

std::vector<std::string> find_caches_for(const std::vector<std::string>& hosts, const Plan& plan,
                                         const Place& place) {
  std::vector<std::string> names;
  if (std::ranges::count(plan.backend.traits.strategies, Strategy::overlay) == 0) return names;
  UserSettings user(place);
  const auto is_left_out = [&](std::string_view location) {
    const ResolvedPath cache = resolve_path(user.locate(location).path);
    const Mount* mount = plan.mount_containing(cache.path);
    return cache.is_directory() &&
           (mount == nullptr || (!mount->reason.is_requested() && mount->target != plan.workspace));
  };
  for (const ProjectTool& each : find_project_tools(project_file_names(place.workspace.path))) {
    if (each.uses_cache && std::ranges::any_of(split(each.tool->caches, ' '), is_left_out) &&
        downloads_from(*each.tool, hosts, place))
      names.emplace_back(each.tool->name);
  }
  return names;
}

}  // namespace cordon::plan
