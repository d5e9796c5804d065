// Inspects a `connect` that the seccomp filter has intercepted. This needs ptrace access to the
// caller, but no capability. Security does not depend on it: whatever a race does to the call, the
// sandbox has no route out.
#pragma once

#include <optional>

#include "base/address.h"
#include "sys/seccomp.h"

namespace cordon::guest {

// Both functions throw if the caller is not dumpable, as some programs that hold keys are not.
// Returns nullopt if the address is not IP.
std::optional<Endpoint> connect_target(const SeccompNotification& call);
// Duplicates the caller's socket with pidfd_getfd. Empty if it is not TCP, or belongs to a nested
// sandbox's network namespace.
Fd connect_caller_socket(const SeccompNotification& call);

}  // namespace cordon::guest
