// A sandbox in its own container, beside the relay container in which the agent runs. The two share
// a volume and a network namespace, but not a PID namespace.
#pragma once

#include "confine/started_guest.h"
#include "remote/agent/remote_sandbox.h"

namespace cordon::remote {

// Listens on the abstract socket that the guest connects to.
Fd listen_for_guest();

// Whether the sandbox's container can have a seccomp listener. The relay, in which this runs, has
// the same runtime and the same filter.
bool can_intercept_connects();

// Accepts the guest's connection, and reads the limits that its container really has. The returned
// `process` is a placeholder for the guest: ending it ends the sandbox, and it exits with 1 if
// something else ended the sandbox.
confine::StartedGuest accept_guest(Fd listener, const plan::Plan& plan);

// Has the guest confine itself by the final plan.
void confine_container_guest(const confine::StartedGuest& guest, const plan::Plan& plan,
                             const remote_message::SandboxSpec& spec);

}  // namespace cordon::remote
