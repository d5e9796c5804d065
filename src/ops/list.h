// `cordon ls` and `cordon requests`: what the sandboxes of the state directory are doing.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "protocol/control.h"
#include "state/sandbox_directory.h"
#include "workspace/ledger.h"

namespace cordon::ops {

struct LiveInfo {
  bool is_detached = false;
  reply::Status status;
  double cpu_percent = 0;  // of one processor
};

struct SandboxInfo {
  std::string name;
  std::string workspace;
  bool is_default = false;
  bool is_running = false;
  state::Status status;
  bool is_flushed = true;
  std::vector<std::string> checkpoints;
  std::optional<uint64_t> changes;  // missing if they cannot be counted
  std::optional<LiveInfo> live;     // also missing if the supervisor does not answer
};

inline std::string_view state_of(const SandboxInfo& info) {
  if (info.is_running) return "running";
  return info.status.suspect ? "suspect" : "stopped";
}

// First recovers the sandboxes that a crash or a reboot interrupted, so that the counts are right.
std::vector<SandboxInfo> list_sandboxes(const workspace::Notify& notify,
                                        const std::optional<std::string>& only = std::nullopt);

struct SandboxRequest {
  policy::SandboxName sandbox;
  protocol::WaitingRequest request;
};

// Returns the pending approval requests of all sandboxes, oldest first.
std::vector<SandboxRequest> list_requests(const workspace::Notify& notify);

std::vector<std::string> running_sandboxes();

}  // namespace cordon::ops
