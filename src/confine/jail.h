// Starts the guest in new namespaces, with every guard in place. A plan with `shares_host` gets
// only user and mount namespaces.
#pragma once

#include "confine/started_guest.h"
#include "plan/host/caller.h"

namespace cordon::confine {

// Throws BackendRefused if the kernel will not give this caller namespaces, or the rights in them.
StartedGuest start_in_jail(const plan::Plan& plan, const JoinCgroups& join_cgroups);

// Why start_in_jail would throw BackendRefused; nullopt if it would not.
std::optional<std::string> jail_obstacle(const plan::Caller& caller, bool shares_host);

}  // namespace cordon::confine
