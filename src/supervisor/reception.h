// A live sandbox's socket, and the owner's other commands that visit it.
#pragma once

#include <chrono>
#include <list>
#include <optional>

#include "supervisor/commands.h"
#include "supervisor/network.h"

namespace cordon {

class Reception {
 public:
  // `welcome` lacks only the command's number.
  Reception(FdRef folder, reply::Welcome welcome, Channel& guest, Commands& commands,
            Network& network);
  Reception(const Reception&) = delete;
  Reception& operator=(const Reception&) = delete;
  ~Reception();

  // To new visitors.
  void close();

  void watch(Poller& poller);
  // Passes a message of the guest's on, if it is for a visitor.
  bool route(const Message& message);

  // These go to the visitors whose commands run.
  void tell(const Reply& reply);
  void tell_once(const Incident& incident);

  // The shortest time that a visitor has given the commands to end in, since the last call.
  std::optional<std::chrono::milliseconds> take_stop() { return std::exchange(stop_, {}); }
  [[nodiscard]] bool has_stop() const { return stop_.has_value(); }
  [[nodiscard]] bool has_visitors() const { return !visitors_.empty(); }
  [[nodiscard]] bool was_visited() const { return welcome_.command != 0; }
  [[nodiscard]] bool has_commands() const;
  [[nodiscard]] bool is_flushed() const;
  // The connections of those who wait for the end.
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
