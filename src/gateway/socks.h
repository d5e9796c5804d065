// What a SOCKS5 client says (RFC 1928). Each function takes its message off the front of `bytes`,
// and gives nothing if that is not all there yet.
#pragma once

#include "policy/host.h"

namespace cordon {

inline constexpr char kSocksVersion = 5;

struct SocksGreeting {
  bool needs_password;
};
std::optional<SocksGreeting> take_socks_greeting(std::string_view& bytes);

struct SocksRequest {
  bool is_connect;
  std::optional<Destination> to;  // nothing if it is malformed
};
std::optional<SocksRequest> take_socks_request(std::string_view& bytes);

}  // namespace cordon
