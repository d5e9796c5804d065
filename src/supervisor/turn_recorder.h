// The loop of cordon-turns: it watches what the sandbox writes, and saves a checkpoint when a hook
// or a pause ends a turn. It only reads the trees, and never pauses the workload.
#pragma once

#include <string>
#include <tuple>

#include "plan/plan.h"
#include "protocol/hooks.h"
#include "sys/fd.h"

namespace cordon::supervisor {

// The supervisor sends each as a packet, and gets a packet back once it has been recorded.
struct TurnEvent {
  protocol::HookKind kind = protocol::HookKind::prompt;
  std::string prompt;
  int64_t time = 0;
  uint64_t log_entries = 0;  // before a prompt
  bool is_limited = false;   // a stop past the rate limit only sets the agent's state
  static auto fields(auto& self) {
    return std::tie(self.kind, self.prompt, self.time, self.log_entries, self.is_limited);
  }
};

// When the supervisor shuts `socket` down, ends the open turn and returns.
void record_turns(const plan::Plan& plan, Fd socket);

}  // namespace cordon::supervisor
