// One side of a connection: a TCP socket, with or without TLS. One task may read while another
// writes. Every failure is thrown.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "gateway/http_message.h"
#include "gateway/task.h"
#include "gateway/tls.h"

namespace cordon::gateway {

class Stream {
 public:
  void reset(Fd socket = {});
  explicit operator bool() const { return static_cast<bool>(socket_); }
  [[nodiscard]] FdRef fd() const { return socket_.fd(); }

  Task<> connect(Endpoint endpoint, Clock::time_point deadline);
  // Bytes in `unread` are taken as the start of the handshake.
  Task<> start_tls(Owned<SSL> session, Clock::time_point deadline);
  [[nodiscard]] bool has_tls() const { return tls_ != nullptr; }
  [[nodiscard]] bool speaks_http2() const { return tls_ && has_chosen_http2(tls_.get()); }

  // Returns an empty view at EOF. The view points into a shared buffer, and is valid until the
  // caller's next co_await, though it may be passed to `write`.
  Task<std::string_view> read(Clock::time_point deadline = kNever);
  // If set, `read` awaits it before it reports EOF.
  std::function<Task<>()> confirm_end;
  Task<> write(std::string_view bytes);

  // A buffer for parsers that need contiguous bytes. `fill` appends to it, and returns false at
  // EOF.
  std::string unread;
  Task<bool> fill(Clock::time_point deadline = kNever);
  // Returns false if the stream ends before the message's first byte.
  Task<bool> read_head(MessageReader& message, Clock::time_point deadline);
  Task<std::string> read_body(MessageReader& message);
  // The part of the body that is in `unread`.
  std::string take_body(MessageReader& message);

  // Whether a read would return at once, with data, EOF or an error.
  bool is_readable();
  // Whether the peer has shut down its writing side (POLLRDHUP).
  [[nodiscard]] bool has_hung_up() const;
  Task<> wait_until_readable() { return socket_.wait(Waitable::For::reading); }
  void wake() { socket_.wake(); }
  Task<> wait_with(Stream& other) { return socket_.wait_with(other.socket_); }

  void end_writing();
  // Lingering close: half-closes and drains the input, so that no RST destroys what the peer has
  // yet to read.
  Task<> lingering_close();
  // Resets the connection. Tasks that wait on this stream throw.
  void abort();

  [[nodiscard]] Clock::time_point last_activity() const { return last_activity_; }
  [[nodiscard]] Clock::time_point last_write() const { return last_write_; }
  [[nodiscard]] bool has_ended() const { return has_ended_; }
  [[nodiscard]] bool has_ended_writing() const { return has_ended_writing_; }
  [[nodiscard]] bool is_connected() const { return socket_ && !is_connecting_; }
  // Bytes that were written and are still in the kernel's send queue.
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
  unsigned reads_without_waiting_ = 0;
  bool has_ended_ = false;
  bool has_ended_writing_ = false;
  bool is_connecting_ = false;
};

// Copies until `from` reaches EOF, and then half-closes `to`.
Task<> pump(Stream& from, Stream& to);

}  // namespace cordon::gateway
