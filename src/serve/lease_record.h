// The stored form of an InstanceRecord.
#pragma once

#include <string>
#include <string_view>

#include "serve/lease.h"

namespace cordon {

std::string encode_lease(const Lease& lease);
Lease decode_lease(std::string_view bytes);

}  // namespace cordon
