// The guest takes this name while its commands are frozen. A watchdog that throttles them reads it,
// as it must not wake them and does not see the channel.
#pragma once

namespace cordon {

inline constexpr const char* kFrozenGuestName = "cordon-frozen";

}  // namespace cordon
