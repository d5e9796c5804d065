// Relays one HTTP request to a server inside a sandbox, and its reply. Both directions flow at
// once, and after a 101 they carry raw bytes. The reply is hostile, so it is parsed and framed
// anew.
#pragma once

#include "serve/exchange.h"

namespace cordon::serve {

// Sends `head` on `server` in place of the request's own head. Calls `tick` about once a second.
// Throws 502 if the server gives no valid reply, and Hangup if a reply that has begun breaks off.
void proxy_request(Exchange& exchange, gateway::Head head, FdRef server, const client::Tick& tick);

}  // namespace cordon::serve
