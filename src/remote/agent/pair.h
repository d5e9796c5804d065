// A sandbox in a container of its own, beside the relay's in which the agent runs. The two share a
// volume and a network, and neither sees the other's processes.
#pragma once

#include "remote/agent/site.h"

namespace cordon::far {

// Where the guest will call.
Fd listen_for_guest();

// Takes the guest's call, learns what its container offers, and has it confine itself. The guest's
// `process` only stands for it: ending that ends the sandbox. It exits with 1 if the sandbox was
// ended from elsewhere.
StartedGuest meet_guest(Fd listener, Site& site, Plan& plan);

}  // namespace cordon::far
