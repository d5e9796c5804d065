// Tells a guest that confines itself what the plan has decided.
#pragma once

#include "confine/mount_check.h"
#include "plan/plan.h"
#include "protocol/guest_setup.h"

namespace cordon::confine {

// Leaves the limits, the path rules and the mounts unset.
protocol::GuestSetup setup_for(const plan::Plan& plan);

}  // namespace cordon::confine
