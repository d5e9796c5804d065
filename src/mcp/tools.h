// The tools that a model gets. None can widen the policy, or apply a change.
#pragma once

#include <span>

#include "base/json.h"
#include "mcp/session_sandbox.h"

namespace cordon::mcp {

struct ToolCall {
  SessionSandbox& sandbox;
  const Json& arguments;
  // Throws once the call is cancelled. It also reports progress, with `status` as the message.
  const client::Tick& tick;
  std::string& status;
};

struct ToolResult {
  std::string text;
  Json structured;
  bool is_error = false;

  // The result of tools/call.
  [[nodiscard]] Json describe() const;
};

struct ToolField {
  const char* name;
  const char* type;  // a JSON Schema type; "strings" and "objects" are arrays
  const char* help;
  bool is_required = false;
};

struct McpTool {
  enum class Effect { reads, adds, replaces, runs };

  const char* name;
  const char* title;
  const char* help;
  Effect effect;
  std::vector<ToolField> inputs;
  std::vector<ToolField> outputs;
  ToolResult (*call)(const ToolCall& call);

  // The tool's entry in the reply to tools/list.
  [[nodiscard]] Json describe() const;
  // Throws if `arguments` has a key that the tool does not take.
  void check(const Json& arguments) const;
};

const std::vector<McpTool>& all_tools();

// The same tools, each of which takes a sandbox's name, and two that create and end a sandbox. The
// transport finds the sandbox.
const std::vector<McpTool>& tools_with_handles();
inline constexpr const char* kHandleArgument = "sandbox";
inline constexpr const char* kCreateTool = "create_sandbox";

std::vector<McpTool> command_tools();
std::vector<McpTool> file_tools();
std::vector<McpTool> review_tools();

// Lists the incidents, each with what the user could do about it, and appends the same to `text`.
Json list_denials(const std::vector<protocol::Incident>& incidents, const std::string& sandbox,
                  std::string& text);
// Advice for the model to relay to the user. `remedy` is a command-line option, or empty.
std::string advice_for(const std::string& remedy, const std::string& sandbox);

}  // namespace cordon::mcp
