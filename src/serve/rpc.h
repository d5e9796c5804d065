// The Connect protocol with JSON, as the SDKs speak it to a sandbox.
#pragma once

#include "serve/exchange.h"

namespace cordon::serve {

bool is_rpc(const std::string& path);

// Sends the error as a unary reply, or as the final frame of a stream.
void send_rpc_error(Exchange& exchange, int status, const std::string& message);

// A call whose requests and replies are framed.
class RpcStream {
 public:
  enum class Requests : uint8_t { one, many };
  // Reads the first request.
  explicit RpcStream(Exchange& exchange, Requests requests = Requests::one);

  [[nodiscard]] const Json& request() const { return request_; }
  // Replaces `request`. Returns false once the client has ended its stream.
  bool read_request();
  [[nodiscard]] std::optional<Clock::time_point> deadline() const { return deadline_; }

  void send(std::string_view json);
  // Returns a callback for long waits, which sends `keepalive` periodically and throws at the
  // deadline.
  [[nodiscard]] client::Tick tick(const char* keepalive);
  void end();

 private:
  Exchange& exchange_;
  Requests requests_;
  std::string unread_;
  Json request_;
  std::optional<Clock::time_point> deadline_;
  Clock::time_point last_sent_ = Clock::now();
};

// Formats as RFC 3339, in UTC.
std::string format_time(int64_t nanoseconds);

}  // namespace cordon::serve
