// The private container engine of a VM, as the plan, the supervisor and the guest know it.
#pragma once

#include "base/address.h"

namespace cordon::protocol {

// With this argument, the guest program runs as a command of root's. It starts the engine, and
// exits once that answers. If it fails, its last line of output says why.
inline constexpr const char* kGuestEngineArgument = "--start-engine";

inline constexpr const char* kEngineData = "/var/lib/docker";

// The DNS stub's second address, for containers, whose loopback is their own. It is the first of
// kSyntheticRange, which no name gets.
inline constexpr Endpoint kBridgeDnsStub = {Address::v4(0x1dad0000), 53};

}  // namespace cordon::protocol
