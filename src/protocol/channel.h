// One end of a supervisor's connection to its guest, or to a visitor. It never blocks.
#pragma once

#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "protocol/messages.h"
#include "sys/fd.h"
#include "sys/poller.h"

namespace cordon {

// With a longer backlog, bulk data waits for the peer. With twice as much, all that can wait does.
inline constexpr size_t kBusyBacklog = 512 << 10;

class Channel {
 public:
  // From a hostile peer, which a guest is, it takes small frames and no descriptors. A
  // visitor is trusted, and a fault on its channel only closes that. A supervisor is trusted, and
  // may be of another release: it is greeted with its own version, once it has sent that.
  enum class Peer { hostile, trusted, visitor, supervisor };
  using Handler = std::function<void(Message& message)>;

  // Queues the greeting. `handler` gets each message after the peer's own.
  Channel(Fd socket, Peer peer, Handler handler);

  // Messages leave at the next `watch` or `flush`. Descriptors need a local socket.
  void send(const Message& message, std::vector<Fd> descriptors = {});
  void flush();
  // `may_read` can put off reading, at the last moment.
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
  bool send_some();
  bool is_device(ssize_t result);
  void receive();
  void deliver(Message& message);

  Fd socket_;
  Peer peer_;
  Handler handler_;
  // Small until there is traffic, because each page that a short run touches costs a fault.
  std::string buffer_ = std::string(2048, '\0');
  std::string inbox_;
  std::string outbox_;
  std::deque<Fd> leaving_;
  std::deque<Fd> arrived_;
  bool is_device_ = false;  // a serial port, which passes no descriptors
  uint32_t version_ = kChannelVersion;
  bool greeted_ = false;
  bool closed_ = false;
};

}  // namespace cordon
