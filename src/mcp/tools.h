// The tools that a model gets. None can widen the policy, or apply a change.
#pragma once

#include <span>

#include "base/json.h"
#include "mcp/workbench.h"

namespace cordon {

struct ToolCall {
  Workbench& bench;
  const Json& arguments;
  // Throws once the call is cancelled. It also reports progress, with `status` as its words.
  const Tick& tick;
  std::string& status;
};

struct ToolResult {
  std::string text;
  Json structured;
  bool is_error = false;
};

struct ToolField {
  const char* name;
  const char* type;  // JSON Schema's; "strings" and "objects" are lists
  const char* help;
  bool is_required = false;
};

struct McpTool {
  enum class Effect { reads, adds, replaces, runs };

  const char* name;
  const char* title;
  const char* help;
  Effect effect;
  std::vector<ToolField> takes;
  std::vector<ToolField> gives;
  ToolResult (*call)(const ToolCall& call);

  // As tools/list has it.
  [[nodiscard]] Json describe() const;
  // Throws for a field that it does not have.
  void check(const Json& arguments) const;
};

const std::vector<McpTool>& all_tools();

std::vector<McpTool> command_tools();
std::vector<McpTool> file_tools();
std::vector<McpTool> review_tools();

// With what the user could do about each.
Json list_denials(const std::vector<Incident>& incidents, const std::string& sandbox,
                  std::string& text);
// For the model to pass on. `remedy` is an option, and may be empty.
std::string advice_for(const std::string& remedy, const std::string& sandbox);

}  // namespace cordon
