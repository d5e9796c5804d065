// The few git settings of the user's that are passed into the sandbox. The files are parsed here
// because running git would take longer than the rest of a sandbox's start.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "policy/policy.h"

namespace cordon::plan {

struct Facts;

struct GitSettings {
  std::string name;
  std::string email;
  std::string ignored;  // the content of the user's global ignore file
};

struct GitConfigEntry {
  std::string section;  // lower case
  std::string subsection;
  std::string key;  // lower case
  std::string value;
};
// Stops at the first line that git would reject.
std::vector<GitConfigEntry> parse_git_config(std::string_view text);

// Reads the user's own files, following `include` and `includeIf "gitdir:..."`.
GitSettings read_git_settings(const std::string& home, const std::string& git_directory);

GitSettings gather_git_settings(const policy::Policy& policy, const Facts& facts);

// `text` as a quoted value in a git config file.
std::string quote_git_value(std::string_view text);

}  // namespace cordon::plan
