// Patterns for the commands that come through `mcp` and `serve`. They only catch accidents: a
// script, or another spelling of the command, bypasses them.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace cordon::policy {

struct CommandRules {
  std::vector<std::string> deny;
  std::vector<std::string> ask;
};

// Returns the pattern with single spaces between its words. Throws if it is empty.
std::string parse_command_pattern(const std::string& text);

// The first pattern that matches the start of any command in the shell line `line`.
std::optional<std::string> match_command(const std::vector<std::string>& patterns,
                                         const std::string& line);

}  // namespace cordon::policy
