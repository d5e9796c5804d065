// Relays HTTP/1 one request at a time, so that each is checked. Bodies stream through.
#pragma once

#include "gateway/connection.h"

namespace cordon {

// With `is_fixed`, every request goes to `connection.to`; else the client is talking to the proxy.
// `first` may have its head already.
Task<> relay_http(Connection& connection, bool is_fixed,
                  MessageReader first = MessageReader(MessageReader::Kind::request));

}  // namespace cordon
