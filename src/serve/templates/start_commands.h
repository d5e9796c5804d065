// Runs a template's start command in a sandbox that has just started, and waits until its ready
// command succeeds.
#pragma once

#include "client/job.h"
#include "serve/instance_record.h"

namespace cordon::serve {

struct StartContext {
  std::function<std::unique_ptr<client::LiveSandbox>()> reach;
  client::Tick tick = [] {};
  // For a sandbox that ends afterwards. If it is unset, the start command's output is dropped, and
  // the command outlives this server.
  std::function<void(std::string_view bytes)> on_output;
};

// Throws 409 if the start command fails first, or the sandbox is not ready in ten minutes.
void run_start_commands(const InstanceRecord& record, const StartContext& context);

}  // namespace cordon::serve
