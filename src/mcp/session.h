// Handles the Model Context Protocol messages for one sandbox, independently of the transport.
#pragma once

#include "mcp/request.h"
#include "mcp/tools.h"

namespace cordon::mcp {

inline constexpr size_t kMaxMcpMessageSize = 8 << 20;

// Answers any request but a call to one of `tools`, for which it returns null.
Json reply_without_sandbox(const McpRequest& request, const std::vector<McpTool>& tools);

class McpSession {
 public:
  using Send = std::function<void(const Json& message)>;
  // Runs a tool call. It sends progress, and then the reply unless the call was cancelled. `tick`
  // can abort the call by throwing.
  using Call = std::function<void(const Send& send, const client::Tick& tick)>;

  // Exactly one member is set, except for a notification, which sets neither.
  struct Response {
    Json reply;
    Call call;  // a tool call, which may be slow and so needs its own thread
  };

  // With `has_handle`, the calls come from any client that names the sandbox. Their ids may then be
  // the same, and so cannot cancel one.
  McpSession(const client::ForkServer& fork_server, SessionSandbox::Terms terms,
             bool has_handle = false)
      : sandbox_(fork_server, std::move(terms)), has_handle_(has_handle) {}

  Response accept(const McpRequest& request);
  // Cancels all calls and stops the sandbox. Returns the sandbox's name if it was not removed.
  std::optional<std::string> close();

  SessionSandbox& sandbox() { return sandbox_; }

 private:
  using Flag = std::shared_ptr<std::atomic<bool>>;

  Response begin_call(const McpRequest& request, const McpTool& tool);
  void cancel(const Json& id);

  SessionSandbox sandbox_;
  bool has_handle_;
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<std::atomic<bool>>> calls_;  // whether each is cancelled
};

// Serves the session on stdin and stdout, until EOF or a signal. Returns the result of `close`.
std::optional<std::string> serve_mcp_on_stdio(McpSession& session);

}  // namespace cordon::mcp
