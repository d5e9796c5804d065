// A sandbox in its own container, beside the relay container in which the agent runs. The two share
// a volume and a network namespace, but not a PID namespace.
#pragma once

#include "remote/agent/remote_sandbox.h"

namespace cordon::remote {

// Listens on the abstract socket that the guest connects to.
Fd listen_for_guest();

// Accepts the guest's connection, learns what its container supports, and has it confine itself.
// The returned `process` is a placeholder for the guest: ending it ends the sandbox, and it exits
// with 1 if something else ended the sandbox.
StartedGuest accept_guest(Fd listener, RemoteSandbox& sandbox, Plan& plan);

}  // namespace cordon::remote
