// The syntaxes of files that hold credentials, and a scanner for each.
#pragma once

#include <string_view>

#include "masking/finder.h"

namespace cordon::masking {

enum class Syntax {
  unknown,
  env,
  direnv,
  hcl_variables,
  json_variables,
  git_config,
  fetch_head,
  git_credentials,
  npmrc,
  yarnrc,
  ini,
  yaml,
  bundler,
  gem_credentials,
  toml,
  json,
  composer_auth,
  xml,
  netrc,
  pgpass,
};
Syntax syntax_of(std::string_view path);

void scan_env(Finder& finder, std::string_view text, Syntax syntax);
void scan_git_config(Finder& finder, std::string_view text);
// For files with a key and a value on each line.
void scan_settings(Finder& finder, std::string_view text, Syntax syntax);
// For JSON, TOML and HCL.
void scan_nested(Finder& finder, std::string_view text, Syntax syntax);
void scan_xml(Finder& finder, std::string_view text);
void scan_netrc(Finder& finder, std::string_view text);
// For files with a record on each line, and no keys.
void scan_records(Finder& finder, std::string_view text, Syntax syntax);

}  // namespace cordon::masking
