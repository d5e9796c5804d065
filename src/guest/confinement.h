// The confinement that the guest applies to itself, on top of a container engine's or in place of
// one.
#pragma once

#include "confine/setup.h"

namespace cordon::guest {

// Returns the seccomp listener, if the setup has one. Throws unless every guard is in place.
Fd confine_self(const protocol::GuestSetup& setup);

}  // namespace cordon::guest
