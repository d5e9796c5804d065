// Patterns for the commands that come through `mcp` and `serve`. They catch accidents: a script, or
// another spelling, gets past them.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace cordon {

struct CommandRules {
  std::vector<std::string> deny;
  std::vector<std::string> ask;
};

// With single spaces between its words. Throws if it has none.
std::string parse_command_pattern(const std::string& text);

// The first pattern that matches the start of a command in `line`, which is a shell's text.
std::optional<std::string> match_command(const std::vector<std::string>& patterns,
                                         const std::string& line);

}  // namespace cordon
