// Handles one client's Model Context Protocol messages, independently of the transport.
#pragma once

#include "base/json.h"
#include "mcp/session_sandbox.h"

namespace cordon::mcp {

inline constexpr size_t kMaxMcpMessageSize = 8 << 20;

bool is_mcp_version(std::string_view version);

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

  McpSession(const client::ForkServer& fork_server, std::string name,
             fork_request::End::Removes removes)
      : sandbox_(fork_server, std::move(name), removes) {}

  Response accept(std::string_view text);
  // Cancels all calls and stops the sandbox. Returns the sandbox's name if it was not removed.
  std::optional<std::string> close();

  static Json failure(const Json& id, int code, const std::string& message);

 private:
  using Flag = std::shared_ptr<std::atomic<bool>>;

  Response begin_call(const Json& id, const Json& parameters);
  void cancel(const Json& id);

  SessionSandbox sandbox_;
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<std::atomic<bool>>> calls_;  // whether each is cancelled
};

// Serves the session on stdin and stdout, until EOF or a signal. Returns the result of `close`.
std::optional<std::string> serve_mcp_on_stdio(McpSession& session);

}  // namespace cordon::mcp
