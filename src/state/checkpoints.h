// Checkpoints: saved versions of a sandbox's trees, image layers, home and status. The caller must
// hold the sandbox's lock or, for a running sandbox, a hold on it.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "state/staging.h"
#include "workspace/saved_tree.h"

namespace cordon::state {

// The checkpoint in which a rollback saves the files that it replaces, until the next rollback.
inline constexpr const char* kBeforeRollback = "before-rollback";
// The same for a sync that changes the sandbox's own work.
inline constexpr const char* kBeforeSync = "before-sync";

// Oldest first. Needs no lock.
std::vector<std::string> checkpoint_labels(const SandboxDirectory& directory);
// Throws unless there is such a checkpoint.
void check_has_checkpoint(const SandboxDirectory& directory, const std::string& label);

// What checkpoints need of a running sandbox.
struct LiveCheckpoint {
  std::function<void()> pause;
  std::function<void()> resume;
  // Empty if a rollback cannot reach the home.
  std::optional<workspace::LiveAccess> home;
};

// Replaces a checkpoint that has this label. `live` is null unless the sandbox is running; it is
// then paused only for what has changed since most of the work was done.
void save_checkpoint(const SandboxDirectory& directory, Staging& staging, const std::string& label,
                     const LiveCheckpoint* live);

struct RolledBack {
  std::vector<std::string> written;  // absolute paths in the workspace
  std::vector<std::string> in_use;   // left as they are; the home's start with "~/"
  bool keeps_image = false;          // a running sandbox's changes to its image stay
  // For a turn; see workspace::ReturnPlan.
  std::vector<std::string> unsaved;
  std::vector<std::string> ignored;
  std::vector<std::string> reverted;
  std::vector<std::string> applied;
  bool keeps_git = false;
  std::string kept_as;  // the turn that has the replaced state, as "@4"

  // What the user should know of these.
  [[nodiscard]] std::vector<std::string> remarks() const;
};
// A running sandbox is left paused.
RolledBack roll_back(SandboxDirectory& directory, Staging& staging, const std::string& label,
                     const LiveCheckpoint* live);
// Completes a rollback that a crash interrupted.
void finish_rollback(SandboxDirectory& directory);

// A checkpoint's version of the workspace, for reading.
class CheckpointReader {
 public:
  CheckpointReader(const SandboxDirectory& directory, const std::string& label);

  // Empty if the sandbox had no private tree yet.
  [[nodiscard]] const std::optional<workspace::SavedTree>& tree() const { return tree_; }

 private:
  workspace::ContentStore store_;
  std::optional<workspace::SavedTree> tree_;
};

}  // namespace cordon::state
