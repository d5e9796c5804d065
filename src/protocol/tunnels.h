// What the guest, the gateway and the resolver say to each other, one message a packet.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "base/address.h"

namespace cordon {

// From the guest, with a connection. All of it is a claim, which the gateway checks.
struct Tunnel {
  enum class Kind : uint8_t {
    direct,     // to `host` and `port`
    proxy,      // the client says where to, with HTTP or SOCKS5
    host_port,  // to `port` on the host's loopback
    answer,     // to the Question with this ticket, and maybe without a connection
  };
  friend constexpr Kind last_value(Kind /*any*/) { return Kind::answer; }
  Kind kind = Kind::direct;
  std::string host;
  uint16_t port = 0;
  uint32_t ticket = 0;
  static auto fields(auto& self) { return std::tie(self.kind, self.host, self.port, self.ticket); }
};

// To the guest. With a port, it asks for a connection to the server there, for a visitor to a
// published port. The visitor's socket stays outside, because it could be connected anew to
// anything that the host can reach. Without one, it asks for the name behind a stand-in.
struct Question {
  uint32_t ticket = 0;
  uint16_t port = 0;
  Address stand_in;
  static auto fields(auto& self) { return std::tie(self.ticket, self.port, self.stand_in); }
};

struct Query {
  std::string name;
  // Whether the host's search domains may complete it, and so make it a name that no rule has seen.
  bool may_search = false;
  static auto fields(auto& self) { return std::tie(self.name, self.may_search); }
};

struct Resolved {
  std::string name;
  std::vector<Address> addresses;
  std::string error;
  static auto fields(auto& self) { return std::tie(self.name, self.addresses, self.error); }
};

// The guest's own places on the private loopback. The port is one that IANA reserves.
inline constexpr Endpoint kDnsStub = {kLoopback4, 53};
inline constexpr Endpoint kProxy = {kLoopback4, 1023};
// 127.128.0.0/10, far from where people put their own servers.
inline constexpr AddressRange kStandIns = {Address::v4(0x7f800000), 106};

}  // namespace cordon
