// The gateway's end of its socket to the guest.
#pragma once

#include <map>
#include <optional>

#include "protocol/tunnels.h"
#include "gateway/task.h"
#include "policy/host.h"

namespace cordon {

class GuestLink {
 public:
  struct Arrival {
    Tunnel tunnel;
    Fd socket;  // TCP, or empty
  };

  explicit GuestLink(Fd socket) : socket_(std::move(socket)) {}

  // The next connection; nothing once the guest has gone. Answers arrive only while this waits.
  Task<std::optional<Arrival>> next();

  // A connection to a server inside. Empty if none listens.
  Task<Fd> connect_inside(uint16_t port);
  // A proxy's client may have looked the name up itself, and so give a stand-in address.
  Task<Host> meaning_of(Host host);

 private:
  Task<Arrival> ask(Question question);

  Waitable socket_;
  std::map<uint32_t, std::optional<Arrival>> answers_;
  uint32_t last_ticket_ = 0;
  Bell answered_;
};

}  // namespace cordon
