// One HTTP request and its reply. Bodies pass piece by piece, in both directions.
#pragma once

#include <map>

#include "base/json.h"
#include "client/job.h"
#include "gateway/http_message.h"
#include "policy/request_path.h"
#include "serve/connection.h"

namespace cordon::serve {

inline constexpr size_t kMaxBody = 8 << 20;  // uploads have their own limit

template <typename... Args>
[[noreturn]] void refuse(int status, fmt::format_string<const Args&...> format,
                         const Args&... args) {
  throw gateway::BadMessage(fmt::vformat(format_text(format), fmt::make_format_args(args...)),
                            status);
}

// Returns the HTTP status for any exception, whether its code is an HTTP status or an errno.
int status_for(const std::exception& failure);

using Query = std::map<std::string, std::string>;
Query parse_query(std::string_view text);

class Exchange {
 public:
  explicit Exchange(ClientConnection& connection) : connection_(connection) {}

  void read_head(Clock::time_point deadline);
  [[nodiscard]] const gateway::Head& head() { return reader_.head(); }
  [[nodiscard]] const std::string& method() { return reader_.head().method; }
  [[nodiscard]] const std::string& path() const { return path_; }
  // Both return an empty string if the name is absent. Give header names in lower case.
  [[nodiscard]] std::string header(std::string_view name) { return reader_.head().value(name); }
  [[nodiscard]] std::string parameter(const std::string& name) const;
  // Whether the request has this method and path. A `*` matches one path segment, which `part` then
  // returns.
  bool is(std::string_view method, std::string_view pattern);
  [[nodiscard]] const std::string& part() const { return part_; }

  // Reading more than `bytes` of the body throws 413.
  void limit_body(uint64_t bytes) { limit_ = bytes; }
  // Returns an empty string at the end of the body. Throws Hangup if the client is silent for
  // `timeout`.
  std::string read_piece(std::chrono::seconds timeout = kClientTimeout);
  std::string read_body();
  // An empty body is an empty object.
  Json read_json();

  void add_header(std::string name, std::string value);
  void set_reason(std::string_view reason);
  void reply(int status, std::string_view type = "", std::string_view body = "");
  void reply(int status, const Json& body) { reply(status, "application/json", body.dump()); }
  // Starts a chunked reply. If `end` is never called, the client sees a truncated reply.
  void begin(std::string_view type);
  void send(std::string_view piece);
  void end();

  // For a proxy, which reads the rest of the request and writes the reply itself.
  [[nodiscard]] ClientConnection& connection() { return connection_; }
  [[nodiscard]] gateway::MessageReader& reader() { return reader_; }
  void begin_proxied(int status) { set_status(status); }
  void end_proxied(bool is_reusable) {
    is_reply_complete_ = true;
    is_reusable_ = is_reusable;
  }

  // Returns a callback that throws Hangup if the client has disconnected.
  [[nodiscard]] client::Tick tick() const {
    return [this] { connection_.check_connected(); };
  }
  [[nodiscard]] FdRef socket() const { return connection_.socket(); }
  [[nodiscard]] int status() const { return reply_.status; }  // 0 before the reply
  // From the request's head to the head of the reply. Empty unless there were both.
  [[nodiscard]] std::optional<Clock::duration> latency() const { return latency_; }
  // Returns whether the connection can take another request.
  bool finish();

 private:
  void set_status(int status);
  void send_head(int status, std::string_view type, std::string_view body);

  ClientConnection& connection_;
  gateway::MessageReader reader_{gateway::MessageReader::Kind::request};
  std::string path_;
  std::string part_;
  Query query_;
  uint64_t limit_ = kMaxBody;
  uint64_t received_ = 0;
  bool has_asked_for_body_ = false;
  bool is_reusable_ = false;        // the parser can still find where this request ends
  bool is_reply_complete_ = false;  // the whole reply has been sent
  gateway::Head reply_;
  std::optional<Clock::time_point> head_read_at_;
  std::optional<Clock::duration> latency_;
};

}  // namespace cordon::serve
