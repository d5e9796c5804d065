// Parses a SOCKS5 client's messages (RFC 1928). Each function consumes one message from the front
// of `bytes`, or returns nullopt if the message is incomplete.
#pragma once

#include "policy/host.h"

namespace cordon::gateway {

inline constexpr char kSocksVersion = 5;

struct SocksGreeting {
  bool needs_password;
};
std::optional<SocksGreeting> take_socks_greeting(std::string_view& bytes);

struct SocksRequest {
  bool is_connect;
  std::optional<policy::Destination> to;  // nullopt if the address or port is malformed
};
std::optional<SocksRequest> take_socks_request(std::string_view& bytes);

}  // namespace cordon::gateway
