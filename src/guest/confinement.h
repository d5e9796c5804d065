// The guards that the guest puts on itself, inside an engine's or in the place of any.
#pragma once

#include "confine/setup.h"

namespace cordon {

// Returns the seccomp listener, if the setup has one. Throws unless every guard is in place.
Fd confine_self(const GuestSetup& setup);

}  // namespace cordon
