// The SYN tap captures outgoing TCP in a network namespace of Cordon's own, with no seccomp
// listener and no connection tracking.
//
// TCP to any address is routed to the loopback. There, nftables drops the SYN of each connection to
// the outside and logs it to the guest. The guest answers with a reset, or sends the SYN again with
// a mark, and TPROXY gives a marked SYN to the guest's listener. No address is rewritten.
//
// In a VM whose workload is root, there may be bridges and containers too. Addresses that have a
// route of their own are left alone. A container's SYN to the outside is tapped once it has passed
// the forward hook, so the engine's own rules apply to it first. That works for IPv4 only.
//
// The tap is not a guard: the namespace has no interface that leads out, and the gateway checks
// each connection.
#pragma once

#include <span>
#include <vector>

#include "base/address.h"
#include "sys/fd.h"

namespace cordon::confine {

// The sockets that only a holder of CAP_NET_ADMIN can make. Using them needs no capability.
struct SynTap {
  struct Family {
    Address loopback;
    Address switch_address;
    Fd injector;  // a raw socket that marks its packets
    // These two are transparent, and not yet bound. Both are for the proxy's port.
    Fd listener;  // at `loopback`
    // While this one listens at `switch_address`, a SYN to a loopback port that has no server is
    // tapped too. That is how a rule for the host's loopback takes effect.
    Fd loopback_switch;
  };

  SynTap() = default;
  // `sockets` is what make_syn_tap returned, or empty.
  explicit SynTap(std::vector<Fd> sockets);
  explicit operator bool() const { return static_cast<bool>(log); }

  Fd log;                        // NFLOG
  std::vector<Family> families;  // IPv4, and then IPv6 if the kernel has it
  Fd bridge_dns;                 // bound to kBridgeDnsStub, if the tap serves bridges
};

// Sets the tap up in the caller's network namespace. If the kernel lacks a part of it, this returns
// no sockets, and connections behave as before.
std::vector<Fd> make_syn_tap();
// The same, for a machine that may have bridges.
std::vector<Fd> make_syn_tap_for_bridges();

// Leaves the sockets to the guest program that the caller is about to execute. Returns the
// descriptors that it has overwritten with them.
std::vector<int> bequeath_syn_tap(std::span<const Fd> sockets);
SynTap inherit_syn_tap();

// Makes the synthetic addresses local, so that a guest without a tap can listen on them. The guest
// does without if this fails.
void route_synthetic_addresses();
// The same for gVisor, which has no local routes.
void assign_synthetic_addresses();

}  // namespace cordon::confine
