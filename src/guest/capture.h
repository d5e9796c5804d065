// The network as the workload sees it: a DNS stub, and connections that are handed to the gateway.
//
// A connection reaches the guest in the first of these ways that the sandbox has:
//  1. Through the SYN tap; see confine/syn_tap.h.
//  2. The seccomp filter intercepts `connect`, and the guest connects the caller's socket to its
//  own
//     listener and records the intended destination.
//  3. The guest listens on the likely ports of each synthetic address. Only this way takes ports
//     from the workload's servers.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <set>

#include "confine/syn_tap.h"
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
  // allow nothing. So is `tap`, at the latest when the network is turned on.
  void open(policy::NetworkAccess access, Fd gateway, confine::SynTap tap);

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

  void answer_lookup(FdRef socket);
  std::optional<Address> look_up(const std::string& name, bool is_for_address);
  [[nodiscard]] policy::Host host_at(Address address) const;
  void answer_syns();
  std::optional<int> redirect(const SeccompNotification& call);
  int divert(FdRef socket, const policy::Destination& to);
  void listen_on_synthetic_addresses();
  void open_tap();
  void tap_loopback_if_allowed();
  [[nodiscard]] protocol::Tunnel tunnel_to_proxy_port(FdRef connection, const Endpoint& client);
  void accept_from(const Listener& listener);
  void answer_question();
  void hand_over();
  void close_gateway();

  policy::NetworkAccess access_;
  Fd gateway_;
  confine::SynTap tap_;
  bool taps_loopback_ = false;
  // Whether each connection is captured, with no listener on its own address.
  bool sees_every_connect_;
  Report report_;
  Fd dns_;
  SyntheticAddresses public_addresses_{protocol::kSyntheticRange};
  SyntheticAddresses loopback_addresses_{protocol::kLoopbackSyntheticRange};
  std::deque<Listener> listeners_;
  std::set<Address> listened_on_;
  std::map<Endpoint, protocol::Tunnel> diverted_;  // keyed by the client's local endpoint
  std::deque<std::pair<protocol::Tunnel, Fd>> outbox_;
};

}  // namespace cordon::guest
