// The loop of cordon-follower: it waits for the host's changes, lets them settle, and refreshes the
// sandbox's private trees.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "confine/started_guest.h"
#include "plan/plan.h"
#include "workspace/refresh.h"

namespace cordon::supervisor {

struct FollowedTrees {
  const plan::Plan& plan;
  std::span<const workspace::StagedTree> trees;
  const confine::StartedGuest& guest;
  FdRef directory;  // the sandbox's
  int64_t run_started = 0;
};

// The follower sends these to the supervisor, each as a frame.
struct FollowerReport {
  std::vector<std::string> delivered;  // only for StagingPlan::relays_events
  std::string failure;
  bool has_caught_up = false;  // the answer to a byte from the supervisor

  static auto fields(auto& self) {
    return std::tie(self.delivered, self.failure, self.has_caught_up);
  }
};

// Without `directories`, examines the whole host.
workspace::RefreshResult refresh_live(
    const FollowedTrees& followed,
    const std::optional<std::vector<workspace::PathSet>>& directories,
    std::function<bool()> is_host_quiet = nullptr);

// Returns when the supervisor shuts `socket` down.
void follow_host(const FollowedTrees& followed, Fd socket);

}  // namespace cordon::supervisor
