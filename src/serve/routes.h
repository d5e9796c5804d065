// The server's routes. Each function answers the paths that it knows, and returns false for any
// other.
#pragma once

#include "serve/fleet.h"

namespace cordon {

// The routes that require the server's key.
bool route_control(Exchange& exchange, Fleet& fleet);

// A request that was authenticated with a sandbox's token, and the routes that take one.
struct Visit {
  Exchange& exchange;
  Fleet& fleet;
  Tenant& tenant;
  const Lease& lease;
};
bool route_commands(const Visit& visit);
bool route_files(const Visit& visit, uint64_t largest_upload);
bool route_code(const Visit& visit);

// The sandbox whose token has signed this request for /files. Throws 401.
std::shared_ptr<Tenant> find_signer(Exchange& exchange, const Fleet& fleet);

}  // namespace cordon
