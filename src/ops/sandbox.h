// A stored sandbox, as front ends see it: its staged changes, and what can be done with them.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "audit/entry.h"
#include "client/live.h"
#include "image/store.h"
#include "ops/apply_request.h"
#include "ops/discard_choice.h"
#include "ops/live_hold.h"
#include "state/fork.h"
#include "state/staging.h"
#include "state/turns.h"
#include "workspace/patch.h"

namespace cordon::ops {

// Without a name, this addresses the workspace's default sandbox.
struct SandboxAddress {
  std::optional<policy::SandboxName> name;
  std::optional<std::string> workspace;
  bool may_be_gone = false;  // a name that does not exist is no error
};

struct SyncResult {
  workspace::SyncPlan plan;  // nothing was written if it has conflicts
  size_t files = 0;          // that only the host had changed
  bool has_commits = false;
  bool has_checkpoint = false;
  std::vector<std::string> waiting;
};

struct Discarded {
  bool had_changes = false;
  std::vector<std::string> in_use;  // databases that stay, as the running sandbox has them open
  std::vector<std::string> still_in_git;  // dropped from the work tree, but staged or committed
};

using state::TurnNumber;

class Sandbox {
 public:
  // Returns null if the workspace has no default sandbox. Throws if a named sandbox does not exist.
  static std::unique_ptr<Sandbox> open(const SandboxAddress& address,
                                       const workspace::Notify& notify);
  Sandbox(state::StateDirectory state, state::SandboxDirectory directory, workspace::Notify notify);

  [[nodiscard]] const std::string& name() const { return directory_.name().text(); }
  [[nodiscard]] const std::string& workspace() const { return directory_.workspace(); }
  [[nodiscard]] bool is_suspect() const { return directory_.status().suspect; }
  [[nodiscard]] const state::SandboxDirectory& directory() const { return directory_; }
  // With locks of its own.
  [[nodiscard]] state::SandboxDirectory reopen_directory() const {
    return state::SandboxDirectory::open(state_, directory_.name()).value();
  }
  [[nodiscard]] SandboxAddress address() const { return {directory_.name()}; }
  // Returns null if the sandbox is not running.
  [[nodiscard]] std::unique_ptr<client::LiveSandbox> reach(
      client::LiveSandbox::ConnectOptions connect_options = {}) const {
    return client::LiveSandbox::reach(directory_, connect_options);
  }
  // Whether removing the sandbox would lose changes, checkpoints or files left next to the
  // workspace.
  [[nodiscard]] bool holds_work();

  workspace::ChangeSet changes(const workspace::SurveyOptions& options = {});
  // The workspace's differences from a checkpoint, or from another sandbox, which must outlive any
  // use of `differ`.
  workspace::ChangeSet changes_since(const policy::SandboxName& label);
  workspace::ChangeSet changes_against(Sandbox& other);
  // What has changed since the turn began, so its own changes are included.
  workspace::ChangeSet changes_since(TurnNumber turn);
  // What that turn alone changed. Use `differ` for the contents, and not `trees` or `tree_of`.
  workspace::ChangeSet changes_of(TurnNumber turn);
  // These three are for the changes that were last returned.
  [[nodiscard]] std::span<workspace::StagedTree> trees() { return staging_.value().trees(); }
  [[nodiscard]] const workspace::StagedTree& tree_of(const workspace::Change& change);
  workspace::Differ differ(std::vector<const workspace::Change*> upcoming = {});

  // These work on a running sandbox too, which each pauses for as long as it reads or writes its
  // files.
  ApplyResult apply(const ApplyRequest& request);
  SyncResult sync(workspace::OnConflict on_conflict);
  Discarded discard(const std::vector<std::string>& paths);
  // `choose` is called while the sandbox cannot write. If it throws, nothing is discarded.
  Discarded discard_chosen(const ChooseDiscard& choose);
  // Returns the label, which is the next free number unless one is given.
  std::string checkpoint(const std::optional<policy::SandboxName>& label);
  state::RolledBack rollback(const policy::SandboxName& label);
  // Returns the workspace to its state before the turn. The checkpoint kBeforeRollback undoes that.
  state::RolledBack rollback(TurnNumber turn);
  // With `before`, the fork has the workspace as it was before that turn.
  void fork(const policy::SandboxName& name, std::optional<TurnNumber> before = std::nullopt);
  // The forks all have the files of one moment, and share the large ones. After a failure, some may
  // exist. Only a snapshot, which may never run, is flushed.
  void fork_sharing(const std::vector<policy::SandboxName>& names, bool is_snapshot);

  // Makes an image of the sandbox's own, with its changes as one more layer.
  image::StoredImage commit_image(const policy::ImageName& name);

  // The remaining methods throw if the sandbox is running.
  // Stores the plan's image, and `options`, for later runs.
  void note_move(const plan::Plan& plan, const std::string& options);
  void remove();
  // Removes the sandbox but keeps its log, unless `holds_work`. Returns whether it was removed.
  bool retire_if_empty();

 private:
  // Ends the hold on a running sandbox when it goes out of scope.
  class Release {
   public:
    explicit Release(Sandbox& sandbox) : sandbox_(sandbox) {}
    Release(const Release&) = delete;
    Release& operator=(const Release&) = delete;
    ~Release() { sandbox_.hold_.reset(); }

   private:
    Sandbox& sandbox_;
  };

  void claim(std::string_view action);
  void claim_or_hold();
  // After `claim_or_hold`.
  state::Staging& open_staging();
  // The same, for work that needs the whole home and all changes to the image in one place.
  state::Staging& open_own_files();
  // Only for reading, so it needs no lock on a running sandbox.
  state::Staging& read_staging();
  Discarded discard_running(const ChooseDiscard& choose);
  Discarded discard_stopped(const ChooseDiscard& choose);
  Discarded clear_stopped();
  void check_workspace() const;
  workspace::ChangeSet show(state::TurnDiff diff);
  void copy_to_fork(state::Staging& staging, const policy::SandboxName& name,
                    state::ForkOptions options);
  void note_fork(const policy::SandboxName& name, std::optional<TurnNumber> before);
  void roll_back_fork(state::SandboxDirectory& fork, TurnNumber turn);
  state::Staging& claim_settled(std::string_view action);
  ApplyResult apply_once(ApplyRequest request);
  void note(const audit::LogEntry& entry);
  void remove_if_expired();

  state::StateDirectory state_;
  state::SandboxDirectory directory_;
  workspace::Notify notify_;
  std::optional<state::Staging> staging_;
  std::unique_ptr<LiveHold> hold_;
  std::unique_ptr<state::CheckpointReader> checkpoint_;
  std::optional<state::Turns> turns_;
  workspace::Differ::Open open_other_;  // both are for `differ`
  workspace::Differ::Open open_own_;
};

// The names of a workspace's sandboxes that hold changes.
std::vector<std::string> sandboxes_with_changes(const std::optional<std::string>& workspace);

// Reports sandboxes that may be this workspace's, from before a move that Cordon cannot prove.
void report_orphans(const std::optional<std::string>& workspace, const workspace::Notify& notify);
// Gives a sandbox to the workspace, and returns its name there.
std::string rebind_sandbox(const policy::SandboxName& name,
                           const std::optional<std::string>& workspace,
                           const workspace::Notify& notify);

// Opens the state directory if it exists. First follows a move of the workspace, or of that of the
// sandbox `name`, and finishes any apply that was interrupted.
std::optional<state::StateDirectory> open_recovered_state(
    const plan::Place& place, const workspace::Notify& notify,
    const std::optional<policy::SandboxName>& name = std::nullopt);

// If the sandbox's changes cannot be listed, as when its workspace is gone, reports that and leaves
// the sandbox marked as unsettled.
void settle_if_possible(state::SandboxDirectory& directory, const workspace::Notify& notify);

}  // namespace cordon::ops
