// The control server: a live sandbox's Unix socket, and the `cordon` commands that connect to it.
#pragma once

#include <chrono>
#include <list>
#include <optional>

#include "supervisor/commands.h"
#include "supervisor/network.h"

namespace cordon {

class Reception {
 public:
  // `welcome` must be complete except for its command id.
  Reception(FdRef folder, reply::Welcome welcome, Channel& guest, Commands& commands,
            Network& network);
  Reception(const Reception&) = delete;
  Reception& operator=(const Reception&) = delete;
  ~Reception();

  // Stops accepting new clients.
  void close();

  void watch(Poller& poller);
  // Forwards a message from the guest if it is meant for a client, and returns whether it was.
  bool route(const Message& message);

  // These send to every client that has started a command.
  void tell(const Reply& reply);
  void tell_once(const Incident& incident);

  // The shortest grace period among the stop requests since the last call, if there were any.
  std::optional<std::chrono::milliseconds> take_stop() { return std::exchange(stop_, {}); }
  [[nodiscard]] bool has_stop() const { return stop_.has_value(); }
  [[nodiscard]] bool has_visitors() const { return !visitors_.empty(); }
  [[nodiscard]] bool was_visited() const { return welcome_.command != 0; }
  [[nodiscard]] bool has_commands() const;
  [[nodiscard]] bool is_flushed() const;
  // The connections of the clients that wait for the sandbox to stop.
  std::vector<Fd> take_waiting() { return std::move(waiting_); }

 private:
  struct Visitor {
    CommandId command = 0;
    std::optional<Channel> channel;
    bool has_spawned = false;
    bool is_tied = false;
    bool wants_usage = false;
    Incidents told;
  };

  void accept_visitor();
  void handle(Visitor& visitor, Message& message);
  void spawn(Visitor& visitor, message::Spawn& request);
  void obey(Visitor& visitor, const Order& order);
  [[nodiscard]] reply::Status status(message::Measured usage) const;

  FdRef folder_;
  reply::Welcome welcome_;
  Channel& guest_;
  Commands& commands_;
  Network& network_;
  Fd listener_;
  int64_t started_;
  bool is_out_of_descriptors_ = false;
  std::list<Visitor> visitors_;
  std::optional<std::chrono::milliseconds> stop_;
  std::vector<Fd> waiting_;
};

}  // namespace cordon
