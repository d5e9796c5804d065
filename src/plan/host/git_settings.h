// The syntax of git's config files. Cordon parses a repository's own settings itself, because a
// workload may have written them, and so the host's git must not read them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cordon::plan {

struct GitConfigEntry {
  std::string section;  // lower case
  std::string subsection;
  std::string key;  // lower case
  std::string value;
};
// Stops at the first line that git would reject.
std::vector<GitConfigEntry> parse_git_config(std::string_view text);

// `text` as a quoted value in a git config file.
std::string quote_git_value(std::string_view text);

// The parts of a key such as "remote.origin.url".
GitConfigEntry split_git_key(std::string_view key);
// The lines of a config file that set `key`.
std::string git_config_text(std::string_view key, std::optional<std::string_view> value);

}  // namespace cordon::plan
