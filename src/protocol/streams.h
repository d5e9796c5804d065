// Byte streams between descriptors on the two sides of a channel. A stream has at most
// kStreamWindow bytes in transit, so a slow reader blocks only its own writer.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "protocol/channel.h"

namespace cordon::protocol {

inline constexpr size_t kStreamWindow = 256 << 10;

class Streams {
 public:
  struct Source {
    Fd fd;
    std::function<void(std::string_view bytes)> on_data;
    // If this returns true, the bytes are not sent, and the stream waits for `send_instead`.
    std::function<bool(std::string_view bytes)> intercept;
  };
  struct Sink {
    Fd fd;
    // `error` is 0 at the end of the stream, ECONNRESET if the channel closed first, or the errno
    // of a failed write.
    std::function<void(int error, uint64_t written)> on_end;
    std::function<void(std::string_view bytes)> on_data;
  };

  explicit Streams(Channel& channel) : channel_(channel) {}

  void send_from(StreamId id, Source source);
  void receive_into(StreamId id, Sink sink);

  void pause(StreamId id, bool paused);
  void send_instead(StreamId id, std::string bytes);
  // Ends an outgoing stream once its source, which must be non-blocking, has nothing more to read.
  void drain(StreamId id);
  // Waits briefly for an incoming stream's pending bytes to be written.
  void deliver_now(StreamId id);
  // Sends whatever an outgoing stream's source has ready. The source must be non-blocking.
  void send_now(StreamId id);
  // Ends an incoming stream now, and discards its pending bytes.
  void drop(StreamId id);

  void handle(const StreamMessage& message);
  void watch(Poller& poller);

  [[nodiscard]] bool is_sending() const { return !outgoing_.empty(); }
  [[nodiscard]] bool is_sending(StreamId id) const { return outgoing_.contains(id); }
  // Whether an outgoing stream has run out of credit, because the other side is not reading.
  [[nodiscard]] bool is_stalled(StreamId id) const {
    return is_sending(id) && outgoing_.at(id).credit == 0;
  }
  [[nodiscard]] bool is_receiving(StreamId id) const { return incoming_.contains(id); }

 private:
  struct Outgoing {
    Source source;
    size_t credit = kStreamWindow;
    bool paused = false;
    bool draining = false;
    bool is_intercepted = false;
  };
  struct Incoming {
    Sink sink;
    size_t max_write;
    bool is_socket;
    std::string pending;
    uint64_t written = 0;
    bool ended = false;
  };

  bool has_room();
  void read_source(StreamId id);
  void write_sink(StreamId id);
  void close_sink(StreamId id, int error);
  void accept(const message::Data& data);
  void accept(const message::Credit& credit);
  void accept(const message::End& end);
  void accept(const message::Refuse& refusal);

  Channel& channel_;
  std::map<StreamId, Outgoing> outgoing_;
  std::map<StreamId, Incoming> incoming_;
};

}  // namespace cordon::protocol
