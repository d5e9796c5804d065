// MCP's stdio transport: one JSON message per line.
#include <unistd.h>

#include <array>
#include <climits>
#include <future>
#include <list>

#include "base/text.h"
#include "mcp/session.h"
#include "sys/signals.h"

namespace cordon::mcp {
namespace {

class StdioTransport {
 public:
  explicit StdioTransport(McpSession& session) : session_(session) {}

  StdioTransport(const StdioTransport&) = delete;
  StdioTransport& operator=(const StdioTransport&) = delete;
  // A signal stays pending until all calls have ended, so that every thread in `send` sees it.
  ~StdioTransport() {
    calls_.clear();
    while (signals_.next()) {
    }
  }

  // After EOF on stdin, calls that are in progress still get their replies.
  void serve() {
    bool has_ended = false;
    for (bool is_signalled = false; !is_signalled && !is_stdout_closed_;) {
      std::erase_if(calls_, [](const std::future<void>& call) {
        return call.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
      });
      if (has_ended && calls_.empty()) return;
      Poller poller;
      poller.watch(signals_.fd(), POLLIN, [&] { is_signalled = true; });
      poller.watch(STDOUT_FILENO, 0, [this] { is_stdout_closed_ = true; });
      if (!has_ended) poller.watch(STDIN_FILENO, POLLIN, [&] { has_ended = !take_input(); });
      poller.wait(has_ended ? std::optional(Clock::now() + std::chrono::milliseconds(20))
                            : std::nullopt);
    }
  }

 private:
  bool take_input() {
    std::string piece(64 << 10, '\0');
    const ssize_t count = retry([&] { return read(STDIN_FILENO, piece.data(), piece.size()); });
    if (count < 0 && errno == EAGAIN) return true;
    for (const char each : count > 0 ? std::string_view(piece).substr(0, count) : "\n") {
      if (each == '\n') {
        handle(std::exchange(line_, {}));
      } else if (line_.size() <= kMaxMcpMessageSize) {
        line_ += each;
      }
    }
    return count > 0;
  }

  void handle(const std::string& line) {
    if (trim(line).empty()) return;
    if (line.size() > kMaxMcpMessageSize)
      return send(error_reply({}, kInvalidRequest, "a message may have 8 MiB at most"));
    McpSession::Response response = session_.accept(McpRequest::parse(line));
    if (!response.reply.is_null()) send(response.reply);
    if (!response.call) return;
    calls_.push_back(
        std::async(std::launch::async, [this, call = std::move(response.call)]() mutable {
          // The session counts a call until its function object is destroyed, so destroy it here.
          std::exchange(call, nullptr)([this](const Json& message) { send(message); }, [] {});
        }));
  }

  void send(const Json& message) {
    const std::string line = message.dump() + "\n";
    const std::lock_guard lock(writing_);
    for (std::string_view rest = line; !rest.empty() && !is_stdout_closed_;) {
      // A client that does not read must not keep a signal from ending the session.
      std::array ready = {pollfd{STDOUT_FILENO, POLLOUT, 0},
                          pollfd{signals_.fd().get(), POLLIN, 0}};
      if (poll(ready.data(), ready.size(), -1) > 0 && ready[1].revents != 0) return;
      const ssize_t count =
          write(STDOUT_FILENO, rest.data(), std::min<size_t>(rest.size(), PIPE_BUF));
      if (count < 0 && errno != EAGAIN && errno != EINTR) is_stdout_closed_ = true;
      rest.remove_prefix(std::max<ssize_t>(count, 0));
    }
  }

  McpSession& session_;
  SignalQueue signals_{{SIGHUP, SIGINT, SIGTERM}};
  std::string line_;
  std::mutex writing_;
  std::atomic<bool> is_stdout_closed_ = false;
  std::list<std::future<void>> calls_;
};

}  // namespace

std::optional<std::string> serve_mcp_on_stdio(McpSession& session) {
  set_ignored(SIGPIPE, true);
  StdioTransport transport(session);
  transport.serve();
  return session.close();
}

}  // namespace cordon::mcp
