// The tools for a client that has no session, and so names its sandbox in each call.
#include "mcp/tools.h"

namespace cordon::mcp {
namespace {

ToolResult create_sandbox(const ToolCall& call) {
  const std::string name = call.sandbox.started().run.name;
  return {fmt::format("Created the sandbox {}. Give that as `{}` to the other tools.", name,
                      kHandleArgument),
          Fields{{kHandleArgument, name}}};
}

ToolResult end_sandbox(const ToolCall& call) {
  const std::optional<std::string> kept = call.sandbox.close();
  return {
      kept ? fmt::format("It has ended. The user can see its changes with `cordon diff {}`.", *kept)
           : "It has ended, with no change to the project.",
      Fields{{"kept", kept.has_value()}}};
}

}  // namespace

const std::vector<McpTool>& tools_with_handles() {
  static const std::vector<McpTool> kAll = [] {
    std::vector<McpTool> all = all_tools();
    all.push_back({"end_sandbox",
                   "End a sandbox",
                   "Ends a sandbox that is no longer needed. Its staged changes and checkpoints "
                   "are kept for the user, and all else is lost.",
                   McpTool::Effect::replaces,
                   {},
                   {{"kept", "boolean", "whether it had anything to keep", true}},
                   end_sandbox});
    for (McpTool& tool : all)
      tool.inputs.insert(tool.inputs.begin(),
                         {kHandleArgument, "string", "from create_sandbox", true});
    all.insert(all.begin(),
               {kCreateTool,
                "Create a sandbox",
                "Starts a sandbox with its own copy of the project. Call it once for a task, and "
                "give the result to every other tool. An idle sandbox may be stopped, which ends "
                "its commands and empties /tmp. It starts again at the next call, and ends after a "
                "day without one.",
                McpTool::Effect::adds,
                {},
                {{kHandleArgument, "string", "its name", true}},
                create_sandbox});
    return all;
  }();
  return kAll;
}

}  // namespace cordon::mcp
