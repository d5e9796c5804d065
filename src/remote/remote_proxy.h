// The remote proxy: the local process that represents a remote sandbox. It relays the channel,
// sends the files, and fetches changes during the run and at its end, even if the supervisor is
// killed.
#pragma once

#include "backend/backend.h"
#include "protocol/remote_messages.h"

namespace cordon::remote {

// Makes the remote proxy abandon the final fetch.
inline constexpr int kProxyAbortSignal = SIGUSR1;

struct RemoteProxy {
  Process process;  // ending it ends the sandbox, and waits for the last fetch
  Fd channel;
  Fd events;
};

RemoteProxy start_remote_proxy(const plan::Plan& plan, const remote_message::SandboxSpec& spec,
                               Fd connection, const backend::ProgressReporter& reporter);

// In these, `sandbox` is the sandbox's directory, and nothing happens if it has no remote proxy.
// `fetch_now` returns once the changes so far have been fetched, or cannot be.
bool has_remote_proxy(FdRef sandbox);
void fetch_now(FdRef sandbox);
void await_remote_proxy(FdRef sandbox);

// Between these two calls, the local trees are as the remote ones just were, and the caller may
// change them. `begin_push` returns an empty Fd if the proxy has ended. `finish_push` sends the
// changes, and returns the absolute paths at which the workload's own were there first.
Fd begin_push(FdRef sandbox);
std::vector<std::string> finish_push(Fd push);

}  // namespace cordon::remote
