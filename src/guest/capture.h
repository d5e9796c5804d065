// The network as the workload sees it: a DNS stub, and connections that are handed to the gateway.
//
// When the filter intercepts a `connect` to an outside or synthetic address, the guest connects the
// caller's socket to its own listener and records the intended destination. This takes no port from
// the workload's servers, and needs no route or firewall rule. A sandbox that started with the
// network off has no such filter; see supervisor/redirect.h.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <set>

#include "guest/synthetic_addresses.h"
#include "policy/access.h"
#include "protocol/messages.h"
#include "protocol/tunnels.h"
#include "sys/poller.h"
#include "sys/seccomp.h"

namespace cordon::guest {

class Capture {
 public:
  using Report = std::function<void(const message::Blocked&)>;

  Capture(bool intercepts_connects, Report report);

  // Sets the initial rules, or wider ones. `gateway` is passed only once, and not while the rules
  // allow nothing.
  void open(policy::NetworkAccess access, Fd gateway, bool is_redirected);

  void watch(Poller& poller);
  // Returns the call's errno, 0 for success, or nullopt to let the kernel run the call.
  std::optional<int> handle_connect(const SeccompNotification& call) noexcept;
  // Passes pending connections to the gateway. Returns whether none is left.
  bool flush();

 private:
  struct Listener {
    Fd socket;
    protocol::Tunnel tunnel;
  };

  void answer_lookup();
  std::optional<Address> look_up(const std::string& name, bool is_for_address);
  [[nodiscard]] policy::Host host_at(Address address) const;
  std::optional<int> redirect(const SeccompNotification& call);
  int divert(FdRef socket, const policy::Destination& to);
  void listen_on_synthetic_addresses();
  void listen_for_loopback_rules();
  [[nodiscard]] protocol::Tunnel tunnel_to_proxy_port(FdRef connection, const Endpoint& client);
  void accept_from(const Listener& listener);
  void answer_question();
  void hand_over();
  void close_gateway();

  policy::NetworkAccess access_;
  Fd gateway_;
  bool intercepts_connects_;
  bool is_redirected_ = false;
  Report report_;
  Fd dns_;
  SyntheticAddresses synthetic_addresses_;
  std::deque<Listener> listeners_;
  std::set<Address> listened_on_;
  std::map<Endpoint, protocol::Tunnel> diverted_;  // keyed by the client's local endpoint
  std::deque<std::pair<protocol::Tunnel, Fd>> outbox_;
};

}  // namespace cordon::guest
