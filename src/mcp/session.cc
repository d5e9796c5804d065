#include "mcp/session.h"

#include <algorithm>
#include <array>

#include "mcp/tools.h"

namespace cordon::mcp {
namespace {

constexpr auto kVersions =
    std::to_array<std::string_view>({"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"});
constexpr size_t kMaxCalls = 64;

constexpr int kParseError = -32700;
constexpr int kInvalidRequest = -32600;
constexpr int kNoSuchMethod = -32601;
constexpr int kInvalidParameters = -32602;

constexpr const char* kInstructions =
    "These tools work in a sandbox. By default, changes to the project are staged until the user "
    "applies them, and the network is closed but for what the user has allowed. You cannot change "
    "that policy. When something is denied, do not look for a way around it: explain_denial says "
    "what to ask the user for.";

class Cancelled : public client::Abandoned {};

Json success(const Json& id, Json result) {
  return Fields{{"jsonrpc", "2.0"}, {"id", id}, {"result", std::move(result)}};
}

Json initialize_result(const Json& parameters) {
  const std::string asked = parameters.text("protocolVersion", "");
  return Fields{
      {"protocolVersion", is_mcp_version(asked) ? asked : std::string(kVersions.front())},
      {"capabilities", Fields{{"tools", Fields()}}},
      {"serverInfo", Fields{{"name", "cordon"}, {"title", "Cordon"}, {"version", CORDON_VERSION}}},
      {"instructions", kInstructions}};
}

Json list_tools() {
  Json::List tools;
  for (const McpTool& tool : all_tools()) tools.push_back(tool.describe());
  return Fields{{"tools", tools}};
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
  Json reply = Fields{{"content", Json::List{Fields{{"type", "text"}, {"text", result.text}}}},
                      {"isError", result.is_error}};
  if (!result.structured.is_null()) reply.set("structuredContent", std::move(result.structured));
  return reply;
}

}  // namespace

bool is_mcp_version(std::string_view version) { return std::ranges::count(kVersions, version) > 0; }

Json McpSession::failure(const Json& id, int code, const std::string& message) {
  return Fields{
      {"jsonrpc", "2.0"}, {"id", id}, {"error", Fields{{"code", code}, {"message", message}}}};
}

McpSession::Response McpSession::accept(std::string_view text) {
  Json message;
  try {
    message = Json::parse(text);
  } catch (const Error& error) {
    return {failure({}, kParseError, error.what())};
  }
  const bool has_id = message["id"].is<std::string>() || message["id"].is<int64_t>();
  const Json id = has_id ? message["id"] : Json();
  if (has_id && (!message["result"].is_null() || !message["error"].is_null())) return {};
  if (message["jsonrpc"].dump() != "\"2.0\"" || !message["method"].is<std::string>() ||
      (!has_id && !message["id"].is_null()))
    return {failure(id, kInvalidRequest, "that is not one JSON-RPC 2.0 request")};
  const std::string method = message.text("method");
  const Json& parameters = message["params"];
  if (!has_id) {
    if (method == "notifications/cancelled") cancel(parameters["requestId"]);
    return {};
  }
  try {
    if (method == "initialize") return {success(id, initialize_result(parameters))};
    if (method == "ping") return {success(id, Fields())};
    if (method == "tools/list") return {success(id, list_tools())};
    if (method == "tools/call") return begin_call(id, parameters);
  } catch (const Error& error) {
    return {failure(id, kInvalidParameters, error.what())};
  }
  return {failure(id, kNoSuchMethod, "there is no method " + method)};
}

McpSession::Response McpSession::begin_call(const Json& id, const Json& parameters) {
  const std::string name = parameters.text("name");
  const auto tool = std::ranges::find(all_tools(), name, &McpTool::name);
  if (tool == all_tools().end()) fail("there is no tool {}", name);
  const Flag is_cancelled = std::make_shared<std::atomic<bool>>();
  const std::lock_guard lock(mutex_);
  std::erase_if(calls_, [](const auto& entry) { return entry.second.expired(); });
  if (calls_.size() >= kMaxCalls) fail("{} calls are going on, which is the limit", kMaxCalls);
  if (!calls_.emplace(id.dump(), is_cancelled).second) fail("a call with that id is going on");

  return {
      {}, [this, tool, id, parameters, is_cancelled](const Send& send, const client::Tick& outer) {
        const Json& token = parameters["_meta"]["progressToken"];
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
          const Json result = perform(*tool, {sandbox_, parameters["arguments"], tick, status});
          if (!*is_cancelled) send(success(id, result));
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
