// The remote proxy: the local process that represents a remote sandbox. It relays the channel,
// sends the files, and fetches changes during the run and at its end, even if the supervisor is
// killed.
#pragma once

#include "remote/remote_messages.h"

namespace cordon {

namespace events {

// The connection is lost, or the remote agent violated the protocol.
struct Lost {
  std::string reason;
  static auto fields(auto& self) { return std::tie(self.reason); }
};

struct Fetched {
  bool is_last = false;
  uint64_t left_out = 0;
  static auto fields(auto& self) { return std::tie(self.is_last, self.left_out); }
};

}  // namespace events

// Sent by the remote proxy to the supervisor, one in each packet.
using RemoteProxyEvent = std::variant<remote::Delivered, remote::Running, TerminationReason,
                                      events::Lost, events::Fetched, TransferCounts>;

// Makes the remote proxy abandon the final fetch.
inline constexpr int kProxyAbortSignal = SIGUSR1;

struct RemoteProxy {
  Process process;  // ending it ends the sandbox, and waits for the last fetch
  Fd channel;
  Fd events;
};

RemoteProxy start_remote_proxy(const Plan& plan, const remote::SandboxSpec& spec, Fd connection,
                               const ProgressReporter& reporter);

// In both, `sandbox` is the sandbox's directory, and nothing happens if it has no remote proxy.
// `fetch_now` returns once the changes so far have been fetched, or cannot be.
void fetch_now(FdRef sandbox);
void await_remote_proxy(FdRef sandbox);

}  // namespace cordon
