// Protocol sniffing: identifies the protocol from a client's first bytes, and reads the server name
// (SNI) from a TLS ClientHello.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace cordon::gateway {

// The size limit for a TLS ClientHello and for the head of an HTTP message.
inline constexpr size_t kMaxHead = 64 << 10;

enum class SniffedProtocol {
  tls,
  http,
  ssh,
  other,
  unfinished_request,  // looks like the start of HTTP or TLS, so wait for more
  unfinished,          // too short to tell; the client may be waiting for a reply
};

SniffedProtocol sniff_protocol(std::string_view bytes);

struct ClientHello {
  std::optional<std::string> server_name;
  bool offers_http2 = false;
};

// Returns nullopt if the hello is incomplete. Throws if it is malformed, too large or ambiguous.
std::optional<ClientHello> parse_client_hello(std::string_view bytes);

// A fatal alert: "access denied", or else "internal error".
std::string tls_alert(bool is_denial);

}  // namespace cordon::gateway
