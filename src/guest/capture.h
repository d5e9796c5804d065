// The network as the workload meets it: a DNS stub, and connections that are handed to the gateway.
//
// A held `connect` to an outside address or a stand-in is made on the caller's socket, but to the
// guest's one listener, which thus knows where each connection was meant to go. So no port is taken
// from the workload's own servers, and no route or firewall rule is needed.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <set>

#include "protocol/messages.h"
#include "protocol/tunnels.h"
#include "guest/stand_ins.h"
#include "policy/access.h"
#include "sys/poller.h"
#include "sys/seccomp.h"

namespace cordon {

class Capture {
 public:
  using Report = std::function<void(const message::Blocked&)>;

  Capture(bool holds_connects, Report report);

  // Takes the first rules, or wider ones. `gateway` comes once, and not while nothing is allowed.
  void open(NetworkAccess access, Fd gateway);

  void watch(Poller& poller);
  // Returns the call's errno, or 0 for success. Nothing leaves it to the kernel.
  std::optional<int> handle_connect(const HeldCall& call) noexcept;
  // Hands over the connections that are waiting, and says whether that was all of them.
  bool flush();

 private:
  struct Listener {
    Fd socket;
    Tunnel tunnel;
  };

  void answer_lookup();
  std::optional<Address> look_up(const std::string& name, bool is_for_address);
  std::optional<int> redirect(const HeldCall& call);
  int divert(FdRef socket, const Destination& to);
  void listen_on_stand_ins();
  void accept_from(const Listener& listener);
  void answer_question();
  void hand_over();
  void close_gateway();

  NetworkAccess access_;
  Fd gateway_;
  bool holds_connects_;
  Report report_;
  Fd dns_;
  StandIns stand_ins_;
  std::deque<Listener> listeners_;
  std::set<Address> listened_on_;
  std::map<Endpoint, Tunnel> diverted_;  // by the client's end
  std::deque<std::pair<Tunnel, Fd>> outbox_;
};

}  // namespace cordon
