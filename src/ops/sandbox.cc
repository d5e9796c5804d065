#include "ops/sandbox.h"

#include <algorithm>

#include "base/error.h"
#include "ops/path_filter.h"
#include "remote/remote_proxy.h"
#include "remote/ssh.h"
#include "state/checkpoints.h"
#include "state/fork_layers.h"
#include "state/git_marks.h"
#include "state/kept_options.h"
#include "state/logs.h"
#include "state/rebinding.h"
#include "state/relocation.h"
#include "state/reserve.h"
#include "state/subordinate_ownership.h"
#include "workspace/comparison.h"
#include "workspace/databases.h"
#include "workspace/discard.h"

namespace cordon::ops {

std::unique_ptr<Sandbox> Sandbox::open(const SandboxAddress& address,
                                       const workspace::Notify& notify) {
  const plan::Place place = plan::find_place(address.workspace);
  std::optional<state::StateDirectory> state = open_recovered_state(place, notify, address.name);
  std::optional<state::SandboxDirectory> directory;
  if (state) {
    directory = address.name ? state::SandboxDirectory::open(*state, *address.name)
                             : state::open_default_sandbox(*state, place.workspace.path);
  }
  if (state && directory) {
    return std::make_unique<Sandbox>(std::move(*state), std::move(*directory), notify);
  }
  if (address.name && !address.may_be_gone)
    fail("there is no sandbox named {}; `cordon ls` lists them, and commands and paths go after --",
         address.name->text());
  return nullptr;
}

Sandbox::Sandbox(state::StateDirectory state, state::SandboxDirectory directory,
                 workspace::Notify notify)
    : state_(std::move(state)), directory_(std::move(directory)), notify_(std::move(notify)) {}

void Sandbox::claim(std::string_view action) {
  if (directory_.claim_for_edit()) return;
  if (directory_.is_removed()) fail("the sandbox {} was removed meanwhile", name());
  fail(
      "cannot {0} the sandbox {1} while it is running; end its command first, or run `cordon stop "
      "{1}`",
      action, name());
}

void Sandbox::claim_or_hold() {
  while (!directory_.claim_for_edit()) {
    if (directory_.is_removed()) fail("the sandbox {} was removed meanwhile", name());
    hold_ = LiveHold::take(directory_);
    if (hold_) return;
  }
}

state::Staging& Sandbox::open_staging() {
  state::check_bound(directory_);
  if (!hold_) return staging_.emplace(state::Staging::claimed(directory_, notify_));
  hold_->detach();
  hold_->attach(staging_.emplace(directory_));
  return *staging_;
}

state::Staging& Sandbox::open_own_files() {
  state::Staging& staging = open_staging();
  if (!hold_) {
    state::thaw_fork_layers(directory_);
  } else if (!state::find_fork_layers(directory_.path()).empty()) {
    fail("{0} shares files with the sandbox that it was forked from; run `cordon stop {0}` first",
         name());
  }
  return staging;
}

state::Staging& Sandbox::read_staging() {
  open_other_ = open_own_ = nullptr;
  const bool is_idle = directory_.claim_for_edit();
  check_workspace();
  if (is_idle) return staging_.emplace(state::Staging::claimed(directory_, notify_));
  remote::fetch_now(directory_.fd());
  state::enter_subordinate_namespace(directory_.fd());
  return staging_.emplace(directory_);
}

void Sandbox::check_workspace() const {
  state::check_bound(directory_);
  const std::optional<std::string> lost = state::explain_lost_workspace(directory_);
  if (lost && state::holds_work(directory_)) fail("{}", *lost);
  state::check_repository_found(directory_);
}

state::Staging& Sandbox::claim_settled(std::string_view action) {
  claim(action);
  state::check_bound(directory_);
  return staging_.emplace(state::Staging::claimed(directory_, notify_));
}

bool Sandbox::holds_work() {
  claim("remove");
  if (directory_.status().run_started != 0) settle_if_possible(directory_, notify_);
  return state::holds_work(directory_);
}

// Releases the lock before returning, so that an open pager does not block a run.
workspace::ChangeSet Sandbox::changes(const workspace::SurveyOptions& options) {
  workspace::ChangeSet set = read_staging().changes(options);
  directory_.release();
  return set;
}

workspace::ChangeSet Sandbox::changes_since(const policy::SandboxName& label) {
  state::Staging& staging = read_staging();
  checkpoint_ = std::make_unique<state::CheckpointReader>(directory_, label.text());
  const std::optional<workspace::SavedTree>& saved = checkpoint_->tree();
  if (!saved) return changes();
  if (staging.trees().empty())
    fail("the sandbox {} has no files to compare yet; start it first", name());
  const workspace::StagedTree& tree = staging.trees().front();
  tree.look({staging.status().run_started});
  open_other_ = [&saved, host = std::make_shared<workspace::TreeReader>(tree.host())](
                    const std::string& path) { return saved->open_file(path, *host); };
  workspace::ChangeSet set = workspace::compare_trees({saved->manifest(), open_other_}, tree);
  directory_.release();
  return set;
}

workspace::ChangeSet Sandbox::changes_against(Sandbox& other) {
  if (other.name() == name()) fail("--against needs another sandbox than {}", name());
  if (other.workspace() != workspace())
    fail("{} belongs to another workspace, {}", other.name(), other.workspace());
  for (Sandbox* each : {&other, this}) {
    state::Staging& staging = each->read_staging();
    if (staging.trees().empty())
      fail("the sandbox {} has no files to compare yet; start it first", each->name());
    staging.trees().front().look({staging.status().run_started});
    each->directory_.release();
  }
  const workspace::StagedTree& theirs = other.trees().front();
  open_other_ = [reader = std::make_shared<workspace::TreeReader>(theirs.reader())](
                    const std::string& path) { return reader->open(path); };
  return workspace::compare_trees({theirs.manifest(), open_other_}, trees().front());
}

const workspace::StagedTree& Sandbox::tree_of(const workspace::Change& change) {
  return staging_.value().trees()[change.tree];
}

std::string Sandbox::checkpoint(const std::optional<policy::SandboxName>& label) {
  const Release release(*this);
  claim_or_hold();
  state::Staging& staging = open_own_files();
  const std::vector<std::string> taken = state::checkpoint_labels(directory_);
  size_t number = 1;
  while (std::ranges::count(taken, std::to_string(number)) > 0) ++number;
  const policy::SandboxName chosen = label.value_or(policy::SandboxName(std::to_string(number)));
  if (chosen.text() == state::kBeforeRollback || chosen.text() == state::kBeforeSync ||
      std::ranges::count(taken, chosen.text()) > 0)
    fail("the label {} is taken; choose another", chosen.text());
  const auto live = hold_ ? std::optional(hold_->for_checkpoints()) : std::nullopt;
  state::save_checkpoint(directory_, staging, chosen.text(), live ? &*live : nullptr);
  if (hold_) hold_->finish();
  note(audit::LogEntry("checkpoint").add("label", chosen.text()));
  return chosen.text();
}

state::RolledBack Sandbox::rollback(const policy::SandboxName& label) {
  const Release release(*this);
  claim_or_hold();
  state::Staging& staging = open_own_files();
  const auto live = hold_ ? std::optional(hold_->for_checkpoints()) : std::nullopt;
  if (hold_) {
    for (const workspace::StagedTree& tree : staging.trees())
      tree.look({staging.status().run_started});
    hold_->note_turn();
  }
  state::RolledBack result =
      state::roll_back(directory_, staging, label.text(), live ? &*live : nullptr);
  if (hold_) {
    hold_->note_written(result.written);
    state::renew_git_marks(directory_, staging.trees());
    hold_->refresh(hold_->follows());
    hold_->finish();
  } else {
    open_staging();
  }
  note(audit::LogEntry("rollback").add("label", label.text()));
  return result;
}

void Sandbox::note_move(const plan::Plan& plan, const std::string& options) {
  state::Staging& staging = claim_settled("move");
  staging.keep_image(plan, notify_);
  replace_file(directory_.fd(), state::kMoveFile, options);
  state::keep_options(directory_.fd(), options);
  note(audit::LogEntry("move")
           .add_if_set(
               "from",
               state::read_last_run(directory_).start.value_or(audit::LogEntry()).text("backend"))
           .add("to", plan.backend.name));
  directory_.release();
}

void Sandbox::remove() {
  claim("remove");
  for (const std::string& failure : remote::remove_remote_copies(directory_.fd()))
    notify_("warning: " + failure);
  directory_.remove();
  state::forget_log(state_, directory_.name());
  directory_.release();  // the index must be locked before a sandbox, never after
  state::forget_workspace_if_unused(state_, workspace());
}

bool Sandbox::retire_if_empty() {
  if (holds_work()) return false;
  for (const std::string& failure : remote::remove_remote_copies(directory_.fd()))
    notify_("warning: " + failure);
  state::retire(directory_);
  return true;
}

void Sandbox::note(const audit::LogEntry& entry) { state::note_in_log(directory_, entry, notify_); }

void Sandbox::remove_if_expired() {
  if (!state::is_expired(directory_)) return;
  staging_.value().keep_trees_as_spares();
  state::retire(directory_);
}

std::vector<std::string> sandboxes_with_changes(const std::optional<std::string>& workspace) {
  const plan::Place place = plan::find_place(workspace);
  const std::optional<state::StateDirectory> state =
      state::StateDirectory::open(place.state_directory.path);
  std::vector<std::string> names;
  if (!state) return names;
  for (const std::string& name : state->sandbox_names()) {
    const std::optional<state::SandboxDirectory> directory =
        state::SandboxDirectory::open(*state, policy::SandboxName(name));
    const bool is_other = name != policy::SandboxName::default_for(place.workspace.path).text();
    if (is_other && directory && directory->workspace() == place.workspace.path &&
        state::holds_work(*directory))
      names.push_back(name);
  }
  return names;
}

void report_orphans(const std::optional<std::string>& workspace, const workspace::Notify& notify) {
  const plan::Place place = plan::find_place(workspace);
  if (const auto state = state::StateDirectory::open(place.state_directory.path))
    state::report_orphans(*state, place.workspace.path, notify);
}

std::string rebind_sandbox(const policy::SandboxName& name,
                           const std::optional<std::string>& workspace,
                           const workspace::Notify& notify) {
  const plan::Place place = plan::find_place(workspace);
  plan::check_workspace(place);
  const std::optional<state::StateDirectory> state = open_recovered_state(place, notify);
  if (!state) fail("there is no sandbox named {}; `cordon ls` lists them", name.text());
  std::string new_name = state::rebind_to(*state, name, place.workspace.path, notify);
  state::follow_workspace(*state, place.workspace.path, std::nullopt, notify);
  return new_name;
}

// An interrupted apply must be finished where its project is now, so moves come first.
std::optional<state::StateDirectory> open_recovered_state(
    const plan::Place& place, const workspace::Notify& notify,
    const std::optional<policy::SandboxName>& name) {
  std::optional<state::StateDirectory> state =
      state::StateDirectory::open(place.state_directory.path);
  if (!state) return state;
  state::follow_workspace(*state, place.workspace.path, std::nullopt, notify);
  if (name) state::follow_sandbox(*state, *name, notify);
  workspace::Ledger::recover_if_needed(state->fd(), notify);
  return state;
}

void settle_if_possible(state::SandboxDirectory& directory, const workspace::Notify& notify) {
  try {
    state::check_bound(directory);
    state::Staging::claimed(directory, notify);
  } catch (const Error& error) {
    notify(fmt::format("{}: {}", directory.name().text(), error.what()));
  }
}

workspace::Differ Sandbox::differ(std::vector<const workspace::Change*> upcoming) {
  workspace::Differ differ(std::bind_front(&Sandbox::tree_of, this), std::move(upcoming));
  differ.compare_with(open_other_, open_own_);
  return differ;
}

}  // namespace cordon::ops
