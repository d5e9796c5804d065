// The messages between the guest, the gateway and the resolver. Each packet is one message.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "base/address.h"

namespace cordon::protocol {

// Sent by the guest, with a connection attached. The gateway trusts no field, and checks each.
struct Tunnel {
  enum class Kind : uint8_t {
    direct,     // to `host` and `port`
    proxy,      // the client names the destination, with HTTP or SOCKS5
    host_port,  // to `port` on the host's loopback
    answer,     // replies to the GatewayRequest with this ticket; may have no connection
  };
  friend constexpr Kind last_value(Kind /*any*/) { return Kind::answer; }
  Kind kind = Kind::direct;
  std::string host;
  uint16_t port = 0;
  uint32_t ticket = 0;
  static auto fields(auto& self) { return std::tie(self.kind, self.host, self.port, self.ticket); }
};

// Sent by the gateway to the guest. With a port, it asks for a connection to the sandbox's server
// on that port, for a client of a published port. The client's own socket never enters the sandbox,
// where it could be reconnected to anything that the host can reach. With port 0, it asks for the
// host name behind `synthetic_address`.
struct GatewayRequest {
  uint32_t ticket = 0;
  uint16_t port = 0;
  Address synthetic_address;
  static auto fields(auto& self) {
    return std::tie(self.ticket, self.port, self.synthetic_address);
  }
};

struct Query {
  std::string name;
  // Whether the resolver may append the host's search domains, which yields a name that no rule has
  // checked.
  bool may_search = false;
  static auto fields(auto& self) { return std::tie(self.name, self.may_search); }
};

struct Resolved {
  std::string name;
  std::vector<Address> addresses;
  std::string error;
  static auto fields(auto& self) { return std::tie(self.name, self.addresses, self.error); }
};

// The guest's own endpoints on the sandbox's loopback. The proxy's port is reserved by IANA.
inline constexpr Endpoint kDnsStub = {kLoopback4, 53};
inline constexpr Endpoint kProxy = {kLoopback4, 1023};
// The synthetic addresses for allowed names: 29.173.0.0/16. Filters against request forgery refuse
// every range that is reserved for a special purpose, so this is ordinary address space. It belongs
// to the US Department of Defense, which offers no public service there.
inline constexpr AddressRange kSyntheticRange = {Address::v4(0x1dad0000), 112};
// Takes its place where only loopback addresses can reach the guest: 127.173.0.0/16.
inline constexpr AddressRange kLoopbackSyntheticRange = {Address::v4(0x7fad0000), 112};

inline bool is_synthetic(Address address) {
  return kSyntheticRange.contains(address) || kLoopbackSyntheticRange.contains(address);
}

}  // namespace cordon::protocol
