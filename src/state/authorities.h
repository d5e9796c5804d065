// CAs that were made ahead of time, as making one would double the time of a start.
#pragma once

#include <string>

#include "protocol/gateway_setup.h"

namespace cordon::state {

// Returns a CA that no other run has had or will have. It is no longer on the disk then. With an
// empty `cache_directory`, none is stored.
protocol::Authority take_authority(const std::string& cache_directory);

}  // namespace cordon::state
