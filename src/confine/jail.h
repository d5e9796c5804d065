// Starts the guest in new namespaces, with every guard in place. A plan that shares the host gets
// only those for users and mounts.
#pragma once

#include "backend/backend.h"

namespace cordon {

// Throws BackendRefused if the kernel will not give this caller namespaces, or the rights in them.
StartedGuest start_in_jail(const Plan& plan, const Enrol& enrol);

// Why it would throw that.
std::optional<std::string> jail_obstacle(const Caller& caller, bool shares_host);

}  // namespace cordon
