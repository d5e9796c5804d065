// The Model Context Protocol's messages for one client, whatever carries them.
#pragma once

#include "base/json.h"
#include "mcp/workbench.h"

namespace cordon {

inline constexpr size_t kLargestMcpMessage = 8 << 20;

bool is_mcp_version(std::string_view version);

class McpSession {
 public:
  using Send = std::function<void(const Json& message)>;
  // Sends progress, and then the reply unless the call was cancelled. `tick` may end it too.
  using Call = std::function<void(const Send& send, const Tick& tick)>;

  // One of the two, or for a notification neither.
  struct Response {
    Json reply;
    Call call;  // of a tool, which may take long, and so wants a thread
  };

  McpSession(const Steward& steward, std::string name, errand::End::Removes removes)
      : bench_(steward, std::move(name), removes) {}

  Response accept(std::string_view text);
  // Cancels all calls, and stops the sandbox. Returns its name if it is still stored.
  std::optional<std::string> close();

  static Json failure(const Json& id, int code, const std::string& message);

 private:
  using Flag = std::shared_ptr<std::atomic<bool>>;

  Response begin_call(const Json& id, const Json& parameters);
  void cancel(const Json& id);

  Workbench bench_;
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<std::atomic<bool>>> calls_;  // whether each is cancelled
};

// On standard input and output, until that ends or a signal comes. Returns as `close` does.
std::optional<std::string> serve_mcp_on_stdio(McpSession& session);

}  // namespace cordon
