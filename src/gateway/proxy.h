// The gateway as an explicit proxy. HTTP (including CONNECT) and SOCKS5 share one port.
#pragma once

#include "gateway/connection.h"

namespace cordon::gateway {

Task<> serve_proxy(Connection& connection);

}  // namespace cordon::gateway
