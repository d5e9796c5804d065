// What a client's first bytes are, and for TLS, which server they ask for.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace cordon {

// For a TLS hello, and for the head of an HTTP message.
inline constexpr size_t kLargestHead = 64 << 10;

enum class Opening {
  tls,
  http,
  ssh,
  other,
  unfinished_request,  // the rest of what looks like HTTP or TLS is worth waiting for
  unfinished,          // a client of some other protocol may be waiting for an answer
};

Opening classify_opening(std::string_view bytes);

struct ClientHello {
  std::optional<std::string> server_name;
};

// Nothing if it is not all there yet. Throws if it is malformed, too large or ambiguous.
std::optional<ClientHello> parse_client_hello(std::string_view bytes);

// A fatal alert: "access denied", or else "internal error".
std::string tls_alert(bool is_denial);

}  // namespace cordon
