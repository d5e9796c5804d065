// One end of an HTTP/2 connection, on nghttp2. It does no I/O and decides nothing.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "gateway/http_message.h"
#include "sys/poller.h"

struct nghttp2_session;

namespace cordon::gateway {

using Http2StreamId = int32_t;

// The error codes of RFC 9113, section 7, that the gateway sends of its own accord.
enum Http2Error : uint32_t {
  kNoError = 0,
  kInternalError = 2,
  kRefusedStream = 7,
  kCancel = 8,
  kEnhanceYourCalm = 11
};

class Http2Session {
 public:
  static constexpr uint32_t kMaxStreams = 256;
  // RFC 9113 recommends that a server allow so many.
  static constexpr uint32_t kUsualStreams = 100;
  static constexpr size_t kMaxFields = 1000;
  // A client may cut this many streams short at once, and then so many in each second. Newer
  // versions of nghttp2 have a slightly higher limit of their own.
  static constexpr double kResetBurst = 500;
  static constexpr double kResetsPerSecond = 30;

  enum class Role { server, client };

  // What is to be sent on a stream next.
  struct Body {
    std::string bytes;
    bool is_last = false;
    std::vector<Field> trailers;  // follow the last bytes
  };

  // Called from within `receive` and `take_output`. An exception ends that call, and the session.
  class Handler {
   public:
    virtual ~Handler() = default;
    // `fields` include the pseudo-headers. They are empty if they were too large.
    virtual void on_fields(Http2StreamId id, std::vector<Field> fields, bool ends_stream) = 0;
    // The peer may send more on this stream once the bytes are passed to `consume`. Other streams
    // do not wait for that.
    virtual void on_data(Http2StreamId id, std::string_view bytes) = 0;
    virtual void on_end(Http2StreamId id) = 0;
    virtual void on_close(Http2StreamId id, uint32_t error) = 0;
    // After a result that is empty and not the last, it is called again only after `resume`.
    virtual Body next_body(Http2StreamId id) = 0;
    // All of this side's half of the stream has been handed to `take_output`.
    virtual void on_sent(Http2StreamId /*id*/) {}
    virtual void on_going_away() {}
    virtual void on_stream_limit(uint32_t /*count*/) {}
    virtual void on_ping_answered() {}
  };

  Http2Session(Role role, Handler& handler);
  Http2Session(const Http2Session&) = delete;
  Http2Session& operator=(const Http2Session&) = delete;
  ~Http2Session();

  // A protocol error queues a GOAWAY, after which the session `is_over`.
  void receive(std::string_view bytes);
  // Returns about 256 KiB at most.
  std::string take_output();
  [[nodiscard]] bool is_over() const;

  // Returns a negative id if the connection takes no more streams.
  Http2StreamId send_request(const std::vector<Field>& fields, bool has_body);
  void send_reply(Http2StreamId id, const std::vector<Field>& fields, bool has_body);
  void send_interim_reply(Http2StreamId id, const std::vector<Field>& fields);
  void resume(Http2StreamId id);
  void consume(Http2StreamId id, size_t count);
  void reset(Http2StreamId id, uint32_t error);
  void limit_streams(uint32_t count);
  void ping();
  // Refuses further streams, and lets the open ones finish.
  void go_away();
  void terminate(uint32_t error);

 private:
  struct Callbacks;
  friend struct Callbacks;

  void count_reset();
  void rethrow();

  const Role role_;
  Handler& handler_;
  nghttp2_session* session_ = nullptr;
  std::exception_ptr failure_;
  std::vector<Field> fields_;  // of the block that is arriving
  size_t field_bytes_ = 0;
  struct Outgoing {
    Body body;
    size_t sent = 0;
  };
  std::map<Http2StreamId, Outgoing> outgoing_;
  uint32_t stream_limit_ = kUsualStreams;
  double resets_left_ = kResetBurst;
  Clock::time_point last_reset_ = Clock::now();
};

}  // namespace cordon::gateway
