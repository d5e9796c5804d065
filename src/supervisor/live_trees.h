// Sets a running sandbox's trees up for writing, in the follower or in a command that holds them.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "confine/started_guest.h"
#include "protocol/control.h"
#include "workspace/staged_tree.h"

namespace cordon::supervisor {

reply::LiveView describe_live_view(const plan::Plan& plan, const confine::StartedGuest& guest,
                                   int64_t run_started);

// The paths beneath `directory`, in the sandbox, that have another mount on them.
workspace::PathSet mount_points_in(const reply::LiveView& view, const std::string& directory);

// For its lifetime, gives each tree its LiveAccess.
class LiveTrees {
 public:
  LiveTrees(std::span<const workspace::StagedTree> trees, const reply::LiveView& view,
            const confine::Overlays& overlays, bool gives_way_to_writers);
  LiveTrees(const LiveTrees&) = delete;
  LiveTrees& operator=(const LiveTrees&) = delete;
  ~LiveTrees();

 private:
  std::span<const workspace::StagedTree> trees_;
};

// The manifests say that the host's versions of these absolute paths have arrived, but the remote
// workload never saw them.
void mark_as_conflicts(std::span<const workspace::StagedTree> trees,
                       const std::vector<std::string>& paths);

}  // namespace cordon::supervisor
