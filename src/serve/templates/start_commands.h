// Runs a template's start command in a sandbox that has just started, and waits until its ready
// command succeeds.
#pragma once

#include "client/job.h"
#include "serve/instance_record.h"

namespace cordon::serve {

inline constexpr std::chrono::seconds kMaxReadyWait(600);
// More than the 20 seconds that the SDKs give a Dockerfile's CMD, and less than they wait for a
// reply.
inline constexpr std::chrono::seconds kMinReadyWait(30);

struct StartContext {
  std::function<std::unique_ptr<client::LiveSandbox>()> reach;
  client::Tick tick = [] {};
  // For a sandbox that ends afterwards. If it is unset, the start command's output is dropped, and
  // the command outlives this server.
  std::function<void(std::string_view bytes)> on_output;
  std::chrono::seconds timeout = kMaxReadyWait;
};

// Throws 409 if the start command fails first, or the sandbox is not ready in time. A start command
// that still runs then goes on.
void run_start_commands(const InstanceRecord& record, const StartContext& context);

}  // namespace cordon::serve
