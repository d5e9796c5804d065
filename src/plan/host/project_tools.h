// Tells from the names of a project's files which package managers it uses.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "plan/host/place.h"
#include "plan/plan.h"
#include "policy/tools.h"

namespace cordon::plan {

// The names of the files in the workspace's top four levels. A directory .env is ".env/".
std::set<std::string> project_file_names(const std::string& workspace);

// `patterns` are separated by spaces.
bool matches_any_name(std::string_view patterns, const std::string& name);

struct ProjectTool {
  const policy::Tool* tool;
  std::string file;         // the one that shows it
  bool uses_cache = false;  // false if the project has the lock file of another client
};
std::vector<ProjectTool> find_project_tools(const std::set<std::string>& names);

// The project's tools that download from one of `hosts`, and have a cache on this machine
// that `plan` could show, but does not.
std::vector<std::string> find_caches_for(const std::vector<std::string>& hosts, const Plan& plan,
                                         const Place& place);

}  // namespace cordon::plan
