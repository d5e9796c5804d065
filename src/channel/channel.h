// One end of the connection between a supervisor and its guest. It never blocks.
#pragma once

#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "channel/messages.h"
#include "sys/fd.h"
#include "sys/poller.h"

namespace cordon {

class Channel {
 public:
  // The supervisor's side treats its peer as hostile: it takes small frames and no descriptors.
  enum class Side { supervisor, guest };
  using Handler = std::function<void(Message& message)>;

  // Queues the greeting. `handler` gets each message after the peer's own.
  Channel(Fd socket, Side side, Handler handler);

  // Messages leave at the next `watch` or `flush`. Descriptors need a local socket.
  void send(const Message& message, std::vector<Fd> descriptors = {});
  void flush();
  void watch(Poller& poller);

  // The oldest descriptor that arrived and was not taken yet.
  Fd take_descriptor();

  [[nodiscard]] bool is_closed() const { return closed_; }
  [[nodiscard]] bool is_flushed() const { return outbox_.empty(); }

 private:
  void receive();
  void deliver(Message& message);

  Fd socket_;
  Side side_;
  Handler handler_;
  // Small until there is traffic, because each page that a short run touches costs a fault.
  std::string buffer_ = std::string(2048, '\0');
  std::string inbox_;
  std::string outbox_;
  std::vector<Fd> leaving_;
  std::deque<Fd> arrived_;
  bool greeted_ = false;
  bool closed_ = false;
};

}  // namespace cordon
