// The gateway's end of its socket to the guest.
#pragma once

#include <map>
#include <optional>

#include "gateway/task.h"
#include "policy/host.h"
#include "protocol/tunnels.h"

namespace cordon::gateway {

// Whether the connection's bytes travel on the channel, and so through the supervisor.
bool is_bridged(FdRef socket);

class GuestConnection {
 public:
  struct Arrival {
    protocol::Tunnel tunnel;
    Fd socket;  // a stream socket, or empty
  };

  explicit GuestConnection(Fd socket) : socket_(std::move(socket)) {}

  // Returns the next connection, or nullopt once the guest has gone. Answers to `ask` are received
  // only while a task waits here.
  Task<std::optional<Arrival>> next();

  // Returns a connection to the server on `port` inside the sandbox, or an empty Fd if none
  // listens.
  Task<Fd> connect_inside(uint16_t port);
  // Maps a synthetic address back to its name. A proxy client sends one if it resolved the name
  // itself.
  Task<policy::Host> resolve_synthetic(policy::Host host);

 private:
  Task<Arrival> ask(protocol::GatewayRequest question);

  Waitable socket_;
  std::map<uint32_t, std::optional<Arrival>> answers_;
  uint32_t last_ticket_ = 0;
  Notifier answered_;
};

}  // namespace cordon::gateway
