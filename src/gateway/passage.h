// Takes a connection to the destination that it was meant for, whatever its protocol.
#pragma once

#include "gateway/connection.h"

namespace cordon {

// Checks `connection.to`, and dials it unless that has to wait for a request. Throws a Refusal.
Task<> open_passage(Connection& connection);

// Carries what follows `open_passage`: TLS and HTTP after a look at the name that they ask for, and
// anything else as it is.
Task<> carry(Connection& connection);

// Both, for a client that believes it has connected already.
Task<> serve_direct(Connection& connection);

}  // namespace cordon
