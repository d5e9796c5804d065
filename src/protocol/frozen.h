// The guest takes this process name while its commands are frozen. A watchdog that throttles the
// commands must not resume them then, and reads the name because it cannot see the channel.
#pragma once

namespace cordon::protocol {

inline constexpr const char* kFrozenGuestName = "cordon-frozen";

}  // namespace cordon::protocol
