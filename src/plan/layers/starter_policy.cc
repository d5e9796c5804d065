#include "plan/layers/starter_policy.h"

#include <set>

#include "base/glob.h"
#include "base/text.h"
#include "plan/host/project_tools.h"
#include "plan/layers/devcontainer_file.h"
#include "policy/settings.h"

namespace cordon::plan {

std::vector<policy::PolicyLine> starter_lines(const std::string& workspace) {
  const std::set<std::string> names = project_file_names(workspace);
  std::vector<policy::PolicyLine> lines;
  const auto add = [&](std::string_view option, std::string_view value, std::string remark,
                       bool is_active) {
    lines.push_back(
        {policy::assignment_of(option, std::string(value)), std::move(remark), is_active});
  };

  if (!find_devcontainer_files(workspace).empty())
    add("devcontainer", "true", "run in the project's dev container", false);
  const bool is_directory = names.contains(".env/") && !names.contains(".env");
  add("hide", ".env",
      is_directory ? "a directory here, so it is shown" : "a bare name matches at any depth",
      !is_directory);
  constexpr std::string_view kCommonEnvFiles =
      ".env.local .env.*.local .env.development .env.test .env.staging .env.production";
  for (const std::string_view name : split(kCommonEnvFiles, ' ')) add("hide", name, "", true);
  for (const std::string& name : names) {
    if (matches_any_name(".env.* *.env .envrc", name) && !matches_any_name(kCommonEnvFiles, name) &&
        !matches_any_name(".env *example* *sample* *template* *.dist", name)) {
      add("hide", escape_glob(name), "", true);
    }
  }
  const std::vector<ProjectTool> tools = find_project_tools(names);
  for (const ProjectTool& each : tools) {
    if (each.uses_cache)
      add("cache", each.tool->name, "yours, copy-on-write, for " + each.file, true);
  }
  add("ro", "~/datasets", "show more of the host, read-only", false);
  add("env", "CI=1", "set a variable; a bare name passes yours in", false);
  std::set<std::string_view> allowed;
  for (const ProjectTool& each : tools) {
    for (const std::string_view rule : split(each.tool->rules, ' ')) {
      if (allowed.insert(rule).second) add("allow", rule, "for " + each.file, true);
    }
  }
  add("allow", "GET api.example.com/v1/**", "a host, or only some of its requests", false);
  add("ask", "true", "hold other connections for `cordon approve`", false);
  add("secret", "API_TOKEN@api.example.com", "only that host gets the real value", false);
  add("memory", "4GiB", "for all processes together", false);
  add("timeout", "1h", "", false);
  return lines;
}

std::string starter_policy(const std::vector<policy::PolicyLine>& lines) {
  return "# What `cordon run` may do in this project. Each key is an option of `cordon run "
         "--help`.\n"
         "# After an edit, `cordon trust` lets it widen access again. `cordon why` explains a "
         "decision.\n" +
         policy::format_policy(lines);
}

}  // namespace cordon::plan
