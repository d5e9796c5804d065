// The pipes that a command's arguments name, as a shell's <(...) and >(...) do.
#pragma once

#include "protocol/streams.h"

namespace cordon::supervisor {

// Relays each inherited pipe that an argument names as /dev/fd/N or /proc/self/fd/N, alone or after
// an equals sign, and adds it to `request`. No other descriptor is touched.
void relay_argument_pipes(message::Spawn& request, protocol::Streams& streams);

}  // namespace cordon::supervisor
