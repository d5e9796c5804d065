// The value of --listen.
#pragma once

#include <string>

#include "base/address.h"

namespace cordon::cli {

// "ADDR:PORT", or a port of the loopback.
Endpoint parse_listen(const std::string& text);

}  // namespace cordon::cli
