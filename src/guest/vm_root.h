// Sets a VM up as an ordinary machine, for a workload that is its root.
#pragma once

#include "protocol/guest_setup.h"

namespace cordon::guest {

// Mounts all devices, /sys and the cgroups, and takes the workload's ids. The guest keeps its
// capabilities, but a command gets them only by being root. Nothing here is a guard.
void open_machine_to_root(const protocol::GuestSetup& setup);

}  // namespace cordon::guest
