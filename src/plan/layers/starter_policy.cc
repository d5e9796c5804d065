#include "plan/layers/starter_policy.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/glob.h"
#include "base/text.h"
#include "policy/settings.h"
#include "sys/files.h"

namespace cordon::plan {
namespace {

// Each field is a list, separated by spaces.
struct PackageManager {
  std::string_view files;
  std::string_view rules;
};

constexpr auto kPackageManagers = std::to_array<PackageManager>({
    {"package.json", "@npm"},
    {"pyproject.toml requirements*.txt setup.py Pipfile", "@pypi"},
    {"environment.yml environment.yaml", "@conda"},
    {"Cargo.toml", "@crates"},
    {"go.mod", "@go"},
    {"Gemfile", "rubygems.org:443 index.rubygems.org:443"},
    {"pom.xml build.gradle build.gradle.kts", "repo.maven.apache.org:443"},
    {"build.gradle build.gradle.kts", "plugins.gradle.org:443 services.gradle.org:443"},
    {"composer.json", "repo.packagist.org:443"},
});

bool matches_any(std::string_view patterns, const std::string& name) {
  return std::ranges::any_of(split(patterns, ' '),
                             [&](std::string_view pattern) { return name_matches(pattern, name); });
}

void collect_names(FdRef directory, int levels, std::set<std::string>& names) {
  for (const DirectoryEntry& entry : list_directory(directory)) {
    if (!S_ISDIR(entry.type)) {
      names.insert(entry.name);
    } else if (entry.name == ".env") {
      names.insert(".env/");  // usually a Python virtual environment
    } else if (levels > 0 &&
               !matches_any(".* node_modules vendor target build dist venv third_party",
                            entry.name)) {
      if (const Fd inner = try_open_beneath(directory, entry.name, kOpenDirectory))
        collect_names(inner, levels - 1, names);
    }
  }
}

}  // namespace

std::vector<policy::PolicyLine> starter_lines(const std::string& workspace) {
  std::set<std::string> names;
  collect_names(open_file(kCurrentDirectory, workspace, kOpenDirectory), 3, names);
  std::vector<policy::PolicyLine> lines;
  const auto add = [&](std::string_view option, std::string_view value, std::string remark,
                       bool is_active) {
    lines.push_back(
        {policy::assignment_of(option, std::string(value)), std::move(remark), is_active});
  };

  const bool is_directory = names.contains(".env/") && !names.contains(".env");
  add("hide", ".env",
      is_directory ? "a directory here, so it is shown" : "a bare name matches at any depth",
      !is_directory);
  constexpr std::string_view kCommonEnvFiles =
      ".env.local .env.*.local .env.development .env.test .env.staging .env.production";
  for (const std::string_view name : split(kCommonEnvFiles, ' ')) add("hide", name, "", true);
  for (const std::string& name : names) {
    if (matches_any(".env.* *.env .envrc", name) && !matches_any(kCommonEnvFiles, name) &&
        !matches_any(".env *example* *sample* *template* *.dist", name)) {
      add("hide", escape_glob(name), "", true);
    }
  }
  add("ro", "~/datasets", "show more of the host, read-only", false);
  add("env", "CI=1", "set a variable; a bare name passes yours in", false);
  for (const PackageManager& manager : kPackageManagers) {
    const auto found = std::ranges::find_if(
        names, [&](const std::string& name) { return matches_any(manager.files, name); });
    if (found == names.end()) continue;
    for (const std::string_view rule : split(manager.rules, ' '))
      add("allow", rule, "for " + *found, true);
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
