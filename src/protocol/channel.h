// One end of a supervisor's connection to its guest, or to a control client. It never blocks.
#pragma once

#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "base/framing.h"
#include "protocol/messages.h"
#include "sys/fd.h"
#include "sys/poller.h"

namespace cordon::protocol {

// Above this backlog, bulk data waits for the peer. Above twice as much, every message that can be
// delayed waits.
inline constexpr size_t kBusyBacklog = 512 << 10;

// Large enough for the longest argv and environment that Linux accepts.
inline constexpr size_t kMaxFrameSize = 8 << 20;
// The largest frame that the supervisor accepts from a guest.
inline constexpr size_t kMaxGuestFrameSize = 128 << 10;
inline constexpr std::string_view kChannelSubject = "a message on the sandbox's channel";

// Each message is one frame: the message's tag, and then its fields.
class Channel {
 public:
  // Who is at the other end. A `hostile` peer, such as a guest, may send only small frames and no
  // descriptors. A `client` is trusted, and an error on its channel closes only that
  // channel. A `supervisor` is trusted and may be from another release, so this end waits for its
  // Hello and replies with the same version.
  enum class Peer { hostile, trusted, client, supervisor };
  using Handler = std::function<void(std::string_view frame)>;

  // `Incoming` is the variant for this end's direction. `handler` must accept each alternative.
  template <typename Incoming>
  static Handler handler_for(auto handler) {
    return decode_into<Incoming>(std::move(handler), kChannelSubject);
  }

  // Queues a Hello, unless the peer is a supervisor. `handler` gets each message that follows the
  // peer's Hello.
  Channel(Fd socket, Peer peer, Handler handler);

  // Queues a message until the next `watch` or `flush`. Descriptors need a Unix socket.
  template <Tagged Message>
  void send(const Message& message, std::vector<Fd> descriptors = {}) {
    if (closed_) return;
    append_frame(outbox_, Message::kTag, message);
    queue_descriptors(std::move(descriptors));
  }
  template <Tagged... Messages>
  void send(const std::variant<Messages...>& message) {
    if (!closed_) append_frame(outbox_, message);
  }
  void flush();
  // `may_read` is called just before each read, and can postpone it by returning false.
  void watch(Poller& poller, const std::function<bool()>& may_read = nullptr);
  void close();

  // The oldest descriptor that arrived and was not taken yet.
  Fd take_descriptor();

  [[nodiscard]] bool is_closed() const { return closed_; }
  [[nodiscard]] uint32_t version() const { return version_; }
  [[nodiscard]] size_t backlog() const { return outbox_.size(); }
  [[nodiscard]] bool is_flushed() const { return outbox_.empty(); }
  [[nodiscard]] FdRef socket() const { return socket_; }

 private:
  void queue_descriptors(std::vector<Fd> descriptors);
  bool send_some();
  bool is_device(ssize_t result);
  void receive();
  void deliver(std::string_view frame);

  Fd socket_;
  Peer peer_;
  Handler handler_;
  // Starts small and grows with traffic, because each page that a short run touches costs a page
  // fault.
  std::string buffer_ = std::string(2048, '\0');
  std::string inbox_;
  std::string outbox_;
  std::deque<Fd> outgoing_fds_;
  std::deque<Fd> received_fds_;
  bool is_device_ = false;  // a serial port, which passes no descriptors
  uint32_t version_ = kChannelVersion;
  bool greeted_ = false;
  bool closed_ = false;
};

}  // namespace cordon::protocol
