// What an agent takes from the user's home, what its sandboxes share, and how that is written.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "policy/sandbox_name.h"

namespace cordon::policy {

// Returns PATH of "~/PATH". Throws unless it is a plain path in the home.
std::string parse_home_path(std::string_view text);

// A file in the home or, if there are `keys`, only those values of it.
struct HomeFile {
  std::string path;               // relative to the home
  std::vector<std::string> keys;  // such as "security.auth"
};
// ~/PATH[:KEY[,KEY]]
HomeFile parse_home_file(std::string_view text);
// The same, for a file whose name shows that it is JSON, TOML or YAML.
HomeFile parse_settings_file(std::string_view text);

// While `variable` is set, the user keeps `path` at `suffix` in the directory that it names.
struct Relocation {
  std::string path;
  std::string variable;
  std::string suffix;
};
// ~/PATH=$VAR[/PATH]
Relocation parse_relocation(std::string_view text);

// A settings file as the sandbox gets it: without credentials, and with its seed merged in.
struct ImportedSettings {
  std::string path;  // relative to the home
  Json content;
};

struct AgentPolicy {
  std::string command;               // what `cordon PROFILE` runs; empty for the profile's name
  std::vector<std::string> helpers;  // programs that it gets in an image that lacks them
  std::vector<std::string> imports;  // relative to the home; the last component may be a glob
  std::vector<HomeFile> settings;
  std::vector<Relocation> relocations;
  std::optional<SandboxName> login;
  std::vector<HomeFile> login_files;
  std::map<std::string, std::string> hooks;  // the text for each file, by its path in the home

  std::string profile;                     // the last one's name
  std::vector<ImportedSettings> imported;  // read once all layers are known
};

}  // namespace cordon::policy
