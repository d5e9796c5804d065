// A stored sandbox, as front ends see it: its staged changes, and what can be done with them.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "audit/entry.h"
#include "client/live.h"
#include "state/staging.h"
#include "workspace/apply.h"
#include "workspace/patch.h"

namespace cordon::ops {

// Without a name, this addresses the workspace's default sandbox.
struct SandboxAddress {
  std::optional<policy::SandboxName> name;
  std::optional<std::string> workspace;
};

struct ApplyRequest {
  std::vector<std::string> paths;
  bool force = false;
  bool risky = false;
  // `accepts` narrows the selected changes further. `accepts_git` lets git's state be applied too.
  std::function<bool(const workspace::Change& change)> accepts = [](const workspace::Change&) {
    return true;
  };
  bool accepts_git = true;
  workspace::Progress progress = [](size_t, size_t) {};
};

// A ref that stays staged in spite of --force.
struct HeldRef {
  workspace::RefChange ref;
  // The host changed it; if false, it stays with a ref that the host did.
  bool is_contested = false;
  std::string side_branch;  // a branch made for the ref's commits; may be empty
};

// Nothing was written if there is a conflict, or if the changes are suspect.
struct ApplyResult {
  workspace::ChangeSet applied;
  workspace::ChangeSet held;  // held back as risky
  workspace::ChangeSet conflicts;
  bool is_suspect = false;
  bool git_waits = false;  // git's refs stay staged, because the apply was partial
  std::vector<HeldRef> held_refs;
  std::string unknown_git_format;  // if not empty, all of git's state stays staged

  [[nodiscard]] bool holds_git_back() const {
    return !held_refs.empty() || !unknown_git_format.empty();
  }
};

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
  // Returns null if the sandbox is not running.
  [[nodiscard]] std::unique_ptr<client::LiveSandbox> reach(
      client::LiveSandbox::ConnectOptions connect_options = {}) const {
    return client::LiveSandbox::reach(directory_, connect_options);
  }
  // Whether removing the sandbox would lose changes, checkpoints or files left next to the
  // workspace.
  [[nodiscard]] bool holds_work();

  workspace::ChangeSet changes();
  // Returns the tree from which to read both versions of a change that `changes` returned.
  [[nodiscard]] const workspace::StagedTree& tree_of(const workspace::Change& change);
  workspace::Differ differ(std::vector<const workspace::Change*> upcoming = {});

  // Like `fork`, but the sandbox may be running. The caller should freeze its commands meanwhile.
  void fork_as_it_is(const policy::SandboxName& name);

  // The remaining methods throw if the sandbox is running.
  ApplyResult apply(const ApplyRequest& request);
  // Returns whether there was anything to drop.
  bool discard(const std::vector<std::string>& paths);
  // Returns the label, which is the next free number unless one is given.
  std::string checkpoint(const std::optional<policy::SandboxName>& label);
  void rollback(const policy::SandboxName& label);
  void fork(const policy::SandboxName& name);
  // Stores the plan's image, and `options`, for later runs.
  void note_move(const plan::Plan& plan, const std::string& options);
  void remove();
  // Removes the sandbox but keeps its log, unless `holds_work`. Returns whether it was removed.
  bool retire_if_empty();

 private:
  void claim(std::string_view action);
  void check_workspace() const;
  state::Staging& claim_settled(std::string_view action);
  ApplyResult apply_once(const ApplyRequest& request);
  void fork_from(state::Staging& staging, const policy::SandboxName& name);
  void note(const audit::LogEntry& entry);
  void remove_if_expired();

  state::StateDirectory state_;
  state::SandboxDirectory directory_;
  workspace::Notify notify_;
  std::optional<state::Staging> staging_;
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
