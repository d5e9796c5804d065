// One side of a connection: a TCP socket, with or without TLS. One task may read while another
// writes. Every failure is thrown.
#pragma once

#include <string>
#include <string_view>

#include "gateway/http_message.h"
#include "gateway/task.h"
#include "gateway/tls.h"

namespace cordon {

class Stream {
 public:
  void reset(Fd socket = {});
  explicit operator bool() const { return static_cast<bool>(socket_); }

  Task<> connect(Endpoint endpoint, Clock::time_point deadline);
  // What is unread belongs to the handshake.
  Task<> start_tls(Owned<SSL> session, Clock::time_point deadline);
  [[nodiscard]] bool has_tls() const { return tls_ != nullptr; }

  // Empty at the end. The bytes last until the caller next waits for anything but `write` of them.
  Task<std::string_view> read(Clock::time_point deadline = kNever);
  Task<> write(std::string_view bytes);

  // For parsers, which need more bytes kept together. `fill` is false at the end.
  std::string unread;
  Task<bool> fill(Clock::time_point deadline = kNever);
  // False if the stream ends before its first byte.
  Task<bool> read_head(MessageReader& message, Clock::time_point deadline);
  Task<std::string> read_body(MessageReader& message);

  // Whether a read would not wait.
  bool has_news();
  // Whether the peer will send no more than it has.
  [[nodiscard]] bool has_hung_up() const;
  Task<> wait_for_news() { return socket_.wait(Waitable::For::reading); }
  void wake() { socket_.wake(); }
  Task<> wait_with(Stream& other) { return socket_.wait_with(other.socket_); }

  void end_writing();
  // Ends it so that the peer can read what it was sent, although it may still be sending.
  Task<> close_gently();
  // The peer sees a failure, and whoever waits here throws.
  void abort();

  [[nodiscard]] Clock::time_point last_activity() const { return last_activity_; }
  [[nodiscard]] Clock::time_point last_write() const { return last_write_; }
  [[nodiscard]] bool has_ended() const { return has_ended_; }
  [[nodiscard]] bool has_ended_writing() const { return has_ended_writing_; }
  [[nodiscard]] bool is_connected() const { return socket_ && !is_connecting_; }
  // What was written, and still waits for the peer to make room.
  [[nodiscard]] size_t unsent() const;

 private:
  std::optional<std::string_view> try_read();
  std::optional<std::string_view> try_receive();
  size_t try_write(std::string_view bytes);
  bool feed_tls();

  Waitable socket_;
  Owned<SSL> tls_;
  Clock::time_point last_activity_ = Clock::now();
  Clock::time_point last_write_ = Clock::now();
  unsigned reads_without_rest_ = 0;
  bool has_ended_ = false;
  bool has_ended_writing_ = false;
  bool is_connecting_ = false;
};

// Copies to the end of `from`, and passes that on.
Task<> pump(Stream& from, Stream& to);

}  // namespace cordon
