// A sandbox in its own container, beside the relay container in which the agent runs. The two share
// a volume and a network namespace, but not a PID namespace.
#pragma once

#include "remote/agent/site.h"

namespace cordon::far {

// Listens on the abstract socket that the guest connects to.
Fd listen_for_guest();

// Accepts the guest's connection, learns what its container supports, and has it confine itself.
// The returned `process` is a placeholder for the guest: ending it ends the sandbox, and it exits
// with 1 if something else ended the sandbox.
StartedGuest meet_guest(Fd listener, Site& site, Plan& plan);

}  // namespace cordon::far
