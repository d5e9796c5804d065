// The fork server's own side, which forks a process for each request.
#pragma once

#include <map>
#include <string>

#include "runtime/run.h"

namespace cordon::ops {

// Keyed by name. The default policy, which no template names, has the empty name.
using Policies = std::map<std::string, runtime::RunRequest>;

// Must be called before any thread starts. Returns the socket for a ForkServer; the server process
// exits when that socket is closed.
Fd start_fork_server(const Policies& policies, const workspace::Notify& notify);

}  // namespace cordon::ops
