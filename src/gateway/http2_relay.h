// Relays HTTP/2 inside intercepted TLS. Each stream is checked and filtered as an HTTP/1 request
// is. A peer's window opens only as its data is passed on, so flow control holds from end to end.
#pragma once

#include <optional>

#include "gateway/connection.h"

namespace cordon::gateway {

// With `unreachable`, there is no server, and each allowed request gets that as its answer.
Task<> relay_http2(Connection& connection, std::optional<Rejection> unreachable);

}  // namespace cordon::gateway
