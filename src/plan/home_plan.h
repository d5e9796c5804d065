// What is put into the private home before a start.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "policy/agent.h"

namespace cordon::plan {

inline constexpr const char* kLogins = "logins";  // in the state directory

struct Import {
  std::string source;  // on the host; the last component may be a glob
  std::string target;  // relative to the home
};

struct HomePlan {
  std::vector<Import> imports;
  std::vector<std::string> withheld;        // host paths that no import may copy
  std::vector<std::string> withheld_names;  // globs for such files' names
  std::vector<policy::ImportedSettings> settings;
  std::map<std::string, std::string> files;  // the content of each, by its path in the home

  std::string login;  // its name; empty if no login is shared
  std::vector<policy::HomeFile> login_files;
};

}  // namespace cordon::plan
