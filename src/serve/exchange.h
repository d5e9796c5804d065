// One HTTP request and its reply. Bodies pass piece by piece, in both directions.
#pragma once

#include <map>

#include "gateway/http_message.h"
#include "base/json.h"
#include "policy/request_path.h"
#include "client/job.h"
#include "serve/connection.h"

namespace cordon {

inline constexpr size_t kLargestBody = 8 << 20;  // but for an upload

template <typename... Args>
[[noreturn]] void refuse(int status, fmt::format_string<const Args&...> format,
                         const Args&... args) {
  throw BadMessage(fmt::vformat(format, fmt::make_format_args(args...)), status);
}

// For any failure, whether its code is an HTTP status or an errno.
int status_for(const std::exception& error);

using Query = std::map<std::string, std::string>;
Query parse_query(std::string_view text);

class Exchange {
 public:
  explicit Exchange(ClientConnection& connection) : connection_(connection) {}

  void read_head(Clock::time_point deadline);
  [[nodiscard]] const std::string& method() { return reader_.head().method; }
  [[nodiscard]] const std::string& path() const { return path_; }
  // Both are empty if it is not there. A header's name is in lower case.
  [[nodiscard]] std::string header(std::string_view name) { return reader_.head().value(name); }
  [[nodiscard]] std::string parameter(const std::string& name) const;
  // Whether the method and the path are these. A `*` stands for one part, which `part` then has.
  bool is(std::string_view method, std::string_view pattern);
  [[nodiscard]] const std::string& part() const { return part_; }

  // Past it, reading throws 413.
  void limit_body(uint64_t bytes) { limit_ = bytes; }
  // Empty at the end.
  std::string read_piece();
  std::string read_body();
  // An empty body is an empty object.
  Json read_json();

  void add_header(std::string name, std::string value);
  void set_reason(std::string_view reason);
  void reply(int status, std::string_view type = "", std::string_view body = "");
  void reply(int status, const Json& body) { reply(status, "application/json", body.dump()); }
  // For a body of unknown length. Without `end`, the client sees that it was cut short.
  void begin(std::string_view type);
  void send(std::string_view piece);
  void end();

  // Throws Hangup if the client has gone.
  [[nodiscard]] Tick tick() const {
    return [this] { connection_.check_is_there(); };
  }
  [[nodiscard]] int status() const { return reply_.status; }  // 0 before the reply
  // Returns whether the connection can take another request.
  bool finish();

 private:
  void send_head(int status, std::string_view type, std::string_view body);

  ClientConnection& connection_;
  MessageReader reader_{MessageReader::Kind::request};
  std::string path_;
  std::string part_;
  Query query_;
  uint64_t limit_ = kLargestBody;
  uint64_t received_ = 0;
  bool has_asked_for_body_ = false;
  bool is_sound_ = false;  // the request's end can still be found
  bool is_whole_ = false;  // the reply
  Head reply_;
};

}  // namespace cordon
