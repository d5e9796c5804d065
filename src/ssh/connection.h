// The server's side of one ssh connection into a sandbox.
#pragma once

#include "ssh/host_key.h"
#include "state/sandbox_directory.h"

namespace cordon::ssh {

// Serves the client on `socket` until it leaves, or the sandbox stops. The client is whoever
// started this process, and could as well run `cordon exec`, so it need not prove who it is.
void serve_connection(Fd socket, Key host_key, const state::SandboxDirectory& directory);

}  // namespace cordon::ssh
