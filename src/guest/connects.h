// A look at a `connect` that the filter holds. It uses a debugger's rights, and no capability.
// Nothing rests on it: whatever a race makes of the call, the sandbox has no route out.
#pragma once

#include <optional>

#include "base/address.h"
#include "sys/seccomp.h"

namespace cordon {

// These throw if the caller forbids debuggers, as some programs that hold keys do.
// Nothing if it is not IP.
std::optional<Endpoint> connect_target(const HeldCall& call);
// The caller's own socket. Empty if it is not TCP, or belongs to a nested sandbox.
Fd connect_caller_socket(const HeldCall& call);

}  // namespace cordon
