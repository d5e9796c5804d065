// `cordon ls` and `cordon requests`: what the sandboxes of the state directory are doing.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "protocol/control.h"
#include "state/client_info.h"
#include "state/sandbox_directory.h"
#include "sys/poller.h"
#include "workspace/ledger.h"

namespace cordon::ops {

struct LiveInfo {
  bool is_detached = false;
  reply::Status status;
  double cpu_percent = 0;  // of one processor
  Clock::time_point sampled_at;
  std::vector<protocol::PublishedPort> ports;
};

enum class Activity : uint8_t {
  stopped,
  idle,
  working,
  waiting,  // for the user: an approval request, or the agent's own question
};
std::string_view name_of(Activity activity);

struct LinesChanged {
  uint64_t added = 0;
  uint64_t removed = 0;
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
  Activity activity = Activity::stopped;
  // These three may be empty, and the last two come from inside the sandbox.
  std::string agent;  // the last start's profile, or else the name of its command
  std::string branch;
  std::string last_prompt;
  uint32_t turns = 0;                 // the number of the last one
  std::optional<LinesChanged> lines;  // missing if they have not been counted
  state::ClientInfo client;
};

struct ListOptions {
  std::optional<std::string> only;  // a sandbox's name
  // For a caller that lists again and again. CPU use is then measured since `earlier`, which may be
  // empty, instead of over a wait of 200 ms. Counting changes stops after 100 ms, and the
  // sandboxes that it has not reached show their last counts, and come first in the next call.
  const std::vector<SandboxInfo>* earlier = nullptr;
};

inline std::string_view state_of(const SandboxInfo& info) {
  if (info.is_running) return "running";
  return info.status.suspect ? "suspect" : "stopped";
}

// First recovers the sandboxes that a crash or a reboot interrupted, so that the counts are right.
std::vector<SandboxInfo> list_sandboxes(const workspace::Notify& notify,
                                        const ListOptions& options = {});

struct SandboxRequest {
  policy::SandboxName sandbox;
  protocol::WaitingRequest request;
};

// Returns the pending approval requests of all sandboxes, oldest first.
std::vector<SandboxRequest> list_requests(const workspace::Notify& notify);

std::vector<std::string> running_sandboxes();

}  // namespace cordon::ops
