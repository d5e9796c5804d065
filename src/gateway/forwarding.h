// Forwards a connection to its destination, whatever its protocol.
#pragma once

#include "gateway/connection.h"

namespace cordon::gateway {

// Authorizes `connection.to` and dials it, unless dialing has to wait for the first request. Throws
// a Rejection.
Task<> open_destination(Connection& connection);

// Call after `open_destination`. Forwards TLS and HTTP after checking the server name or Host
// header, and other protocols unchanged.
Task<> forward_traffic(Connection& connection);

// Calls both, for a client whose `connect` was redirected and which knows of no proxy.
Task<> serve_direct(Connection& connection);

}  // namespace cordon::gateway
