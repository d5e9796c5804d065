// Finds and reads a project's devcontainer.json, with the files that it names. They may have come
// from anyone, so nothing outside the project is read.
#pragma once

#include <string>
#include <vector>

#include "plan/layers/project_policy.h"
#include "policy/devcontainer.h"

namespace cordon::plan {

// In the specification's order. Those in subdirectories of .devcontainer come last.
std::vector<std::string> find_devcontainer_files(const std::string& workspace);

// The path that --devcontainer-file names. Throws unless it lies in the project.
std::string named_devcontainer(const std::string& written, const Place& place);

// What the user types to trust that file.
std::string trust_command_for(const std::string& path, const Place& place);

struct ProjectDevcontainer {
  std::string path;
  policy::DevcontainerFile file;           // with its Compose service
  std::vector<std::string> files;          // all that was read
  std::vector<std::string> feature_texts;  // of the project's own Features
  // The text of all the files. Trust is given to this, under the record of `path`.
  std::string content;
  ProjectPolicy::Trust trust = ProjectPolicy::Trust::none;
  policy::ContainerVariables variables;  // without any of the caller's
};

// Throws an Error that names the file. The build's paths are made absolute, and lie in the project.
ProjectDevcontainer read_devcontainer(const std::string& path, const Place& place);

// What only `cordon trust` grants, a line for each.
std::vector<std::string> grants_of(const ProjectDevcontainer& project);

// The real path of `written`. Throws unless it exists, and lies in the directory `top`.
std::string path_within(const std::string& top, const std::string& written);

}  // namespace cordon::plan
