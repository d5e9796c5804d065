// Relays HTTP/1 one request at a time, so that each is checked. Bodies stream through.
#pragma once

#include "gateway/connection.h"

namespace cordon::gateway {

// With `is_fixed`, every request goes to `connection.to`; otherwise each names its destination, as
// requests to a proxy do. `first` may already hold the first request's head.
Task<> relay_http(Connection& connection, bool is_fixed,
                  MessageReader first = MessageReader(MessageReader::Kind::request));

}  // namespace cordon::gateway
