#include "mcp/session.h"

#include <algorithm>

#include "base/text.h"

namespace cordon::mcp {
namespace {

constexpr size_t kMaxCalls = 64;
constexpr int64_t kCacheMilliseconds = 300'000;  // the tools change only with Cordon's version

constexpr const char* kInstructions =
    "These tools work in a sandbox. By default, changes to the project are staged until the user "
    "applies them, and the network is closed but for what the user has allowed. You cannot change "
    "that policy. When something is denied, do not look for a way around it: explain_denial says "
    "what to ask the user for.";

constexpr const char* kSuspensionNotice =
    "The sandbox was stopped while it was idle. The project and the home are as they were, but its "
    "commands have ended and /tmp is empty.";

class Cancelled : public client::Abandoned {};

Json introduction() {
  return Fields{{"capabilities", Fields{{"tools", Fields()}}}, {"instructions", kInstructions}};
}

Json initialize_result(const Json& parameters) {
  const Json& asked = parameters["protocolVersion"];
  const bool is_known = asked.is<std::string>() && is_session_version(asked.string());
  return introduction()
      .set("protocolVersion", is_known ? asked : Json(kSessionVersions.front()))
      .set("serverInfo", server_info());
}

Json cacheable(const McpRequest& request, Json result) {
  if (request.is_stateless()) result.set("ttlMs", kCacheMilliseconds).set("cacheScope", "private");
  return result;
}

const McpTool* find_tool(const McpRequest& request, const std::vector<McpTool>& tools) {
  const auto found = std::ranges::find_if(
      tools, [&](const McpTool& tool) { return request.parameters["name"] == Json(tool.name); });
  return found == tools.end() ? nullptr : &*found;
}

// A tool's failure is returned as a result and not as a JSON-RPC error, so that the model sees it.
Json perform(const McpTool& tool, const ToolCall& call) {
  ToolResult result;
  try {
    tool.check(call.arguments);
    result = tool.call(call);
  } catch (const client::CommandRefused& refusal) {
    result = {
        fmt::format("Denied: {}. That is the user's decision, so do not try another spelling; "
                    "tell them if the task needs it.",
                    refusal.what()),
        {},
        true};
  } catch (const client::Abandoned&) {
    throw;
  } catch (const std::exception& error) {
    result = {error.what(), {}, true};
  }
  if (call.sandbox.take_resumption()) result.text += fmt::format("\n[{}]", kSuspensionNotice);
  return result.describe();
}

}  // namespace

Json reply_without_sandbox(const McpRequest& request, const std::vector<McpTool>& tools) {
  const std::string& method = request.method;
  if (method == "tools/call")
    return find_tool(request, tools) != nullptr
               ? Json()
               : error_reply(request.id, kInvalidParameters,
                             "there is no tool " + request.parameters["name"].dump());
  if (method == "tools/list") {
    Json::List listed;
    for (const McpTool& tool : tools) listed.push_back(tool.describe());
    return request.reply(cacheable(request, Fields{{"tools", listed}}));
  }
  if (request.is_stateless()) {
    if (method == "server/discover")
      return request.reply(
          cacheable(request, introduction().set("supportedVersions", all_versions())));
  } else {
    if (method == "initialize") return request.reply(initialize_result(request.parameters));
    if (method == "ping") return request.reply(Fields());
  }
  return error_reply(request.id, kNoSuchMethod, "there is no method " + method);
}

McpSession::Response McpSession::accept(const McpRequest& request) {
  if (!request.refusal.is_null()) return {request.refusal};
  if (request.id.is_null()) {
    if (request.method == "notifications/cancelled") cancel(request.parameters["requestId"]);
    return {};
  }
  const std::vector<McpTool>& tools = has_handle_ ? tools_with_handles() : all_tools();
  if (Json reply = reply_without_sandbox(request, tools); !reply.is_null())
    return {std::move(reply)};
  try {
    return begin_call(request, *find_tool(request, tools));
  } catch (const Error& error) {
    return {error_reply(request.id, kInvalidParameters, error.what())};
  }
}

McpSession::Response McpSession::begin_call(const McpRequest& request, const McpTool& tool) {
  const Flag is_cancelled = std::make_shared<std::atomic<bool>>();
  const std::lock_guard lock(mutex_);
  std::erase_if(calls_, [](const auto& entry) { return entry.second.expired(); });
  if (calls_.size() >= kMaxCalls) fail("{} calls are going on, which is the limit", kMaxCalls);
  if (!calls_.emplace(has_handle_ ? random_hex(16) : request.id.dump(), is_cancelled).second)
    fail("a call with that id is going on");

  return {
      {}, [this, &tool, request, is_cancelled](const Send& send, const client::Tick& outer) {
        const Json& token = request.parameters["_meta"]["progressToken"];
        std::string status = "working";
        int64_t seconds = 0;
        const Clock::time_point start = Clock::now();
        const client::Tick tick = [&] {
          if (*is_cancelled) throw Cancelled();
          outer();
          const int64_t now = (Clock::now() - start) / std::chrono::seconds(1);
          if (token.is_null() || std::exchange(seconds, now) == now) return;
          send(Fields{{"jsonrpc", "2.0"},
                      {"method", "notifications/progress"},
                      {"params",
                       Fields{{"progressToken", token}, {"progress", now}, {"message", status}}}});
        };
        try {
          const Json result =
              perform(tool, {sandbox_, request.parameters["arguments"], tick, status});
          if (!*is_cancelled) send(request.reply(result));
        } catch (const Cancelled&) {
          return;
        }
      }};
}

void McpSession::cancel(const Json& id) {
  const std::lock_guard lock(mutex_);
  const auto found = calls_.find(id.dump());
  if (const Flag flag = found == calls_.end() ? nullptr : found->second.lock()) *flag = true;
}

std::optional<std::string> McpSession::close() {
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [id, call] : calls_) {
      if (const Flag flag = call.lock()) *flag = true;
    }
  }
  return sandbox_.close();
}

}  // namespace cordon::mcp
