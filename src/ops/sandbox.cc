#include "ops/sandbox.h"

#include <algorithm>

#include "base/error.h"
#include "ops/apply_choice.h"
#include "ops/gc.h"
#include "ops/path_filter.h"
#include "remote/remote_proxy.h"
#include "remote/ssh.h"
#include "state/checkpoints.h"
#include "state/kept_options.h"
#include "state/logs.h"
#include "state/rebinding.h"
#include "state/relocation.h"
#include "state/reserve.h"
#include "state/subordinate_ownership.h"

namespace cordon::ops {
namespace {

audit::LogEntry apply_entry(const ApplyResult& result, const ApplyRequest& request) {
  constexpr size_t kMaxListed = 200;
  const std::vector<workspace::Change>& changes = result.applied.changes;
  audit::LogEntry::Texts paths;
  for (size_t index = 0; index < changes.size() && paths.size() < kMaxListed; ++index) {
    if (!workspace::is_git_internal(changes[index]) && workspace::is_worth_listing(changes, index))
      paths.push_back(
          fmt::format("{} {}", changes[index].status(), workspace::shown_path(changes[index])));
  }
  audit::LogEntry entry("apply");
  entry.add("changes", state::count_listed(result.applied))
      .add("paths", paths)
      .add_if_set("refs", result.applied.refs.size());
  entry.add_if_set("held", result.held.changes.size())
      .add_if_set("force", request.force)
      .add_if_set("risky", request.risky);
  return entry;
}

}  // namespace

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
  if (address.name)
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
workspace::ChangeSet Sandbox::changes() {
  const bool is_idle = directory_.claim_for_edit();
  check_workspace();
  if (!is_idle) {
    remote::fetch_now(directory_.fd());
    state::enter_subordinate_namespace(directory_.fd());
  }
  workspace::ChangeSet set = staging_
                                 .emplace(is_idle ? state::Staging::claimed(directory_, notify_)
                                                  : state::Staging(directory_))
                                 .changes();
  directory_.release();
  return set;
}

const workspace::StagedTree& Sandbox::tree_of(const workspace::Change& change) {
  return staging_.value().trees()[change.tree];
}

ApplyResult Sandbox::apply(const ApplyRequest& request) {
  claim("apply");
  check_workspace();
  ApplyResult result;
  try {
    state::retry_with_reserve(state_.path(), [&] { result = apply_once(request); });
  } catch (const Error& error) {
    if (!state::is_disk_full(error.code())) throw;
    throw Error(fmt::format("{}; free some space, apply fewer paths, or drop large changes with "
                            "`cordon discard -- PATH`",
                            error.what()),
                error.code());
  }
  return result;
}

ApplyResult Sandbox::apply_once(const ApplyRequest& request) {
  workspace::Ledger ledger(state_.fd(), notify_);
  const Fd lock = workspace::lock_tree(workspace(), notify_);
  state::Staging& staging = claim_settled("apply");
  if (staging.status().suspect && !request.force) return {.is_suspect = true};
  staging.finish_git_files();
  staging.flush();
  const workspace::ChangeSet all = staging.changes();
  const PathFilter filter(request.paths, workspace());
  filter.check_all_match(all);

  ApplyResult result = choose_for_apply(staging.trees(), all, filter, request);
  try {
    if (result.conflicts.empty() && !result.applied.empty()) {
      workspace::apply_changes(ledger, name(), staging.trees(), result.applied, request.progress);
    }
  } catch (const workspace::HostChanged& moved) {
    result.conflicts.changes.push_back(
        {.path = moved.what(), .conflict = workspace::Conflict::changed});
  }
  if (!result.conflicts.empty()) return {.conflicts = std::move(result.conflicts)};

  if (!result.applied.empty()) note(apply_entry(result, request));

  // The apply has succeeded. The next command retries any clean-up that fails from here on.
  try {
    const bool took_all = result.applied.changes.size() == all.changes.size() &&
                          !result.git_waits && !result.holds_git_back();
    took_all ? staging.clear_applied() : static_cast<void>(staging.settle());
    remove_if_expired();
    forget_old_transactions(ledger, kKeptFor, false);
  } catch (const Error& error) {
    notify_(fmt::format("cannot tidy up after the apply: {}", error.what()));
  }
  return result;
}

bool Sandbox::discard(const std::vector<std::string>& paths) {
  if (!paths.empty()) {
    state::Staging& staging = claim_settled("discard from");
    workspace::ChangeSet set = staging.changes();
    const PathFilter filter(paths, workspace());
    filter.check_all_match(set);
    staging.revert(set, [&](const workspace::Change& change) {
      return filter.takes(workspace::shown_path(change));
    });
    note(audit::LogEntry("discard").add("paths", paths));
    state::fill_reserve(state_.path());
    remove_if_expired();
    return true;
  }
  // Discarding everything does not list the changes, so it works even when listing would fail.
  claim("discard");
  state::retry_with_reserve(state_.path(),
                            [this] { state::reclaim_subordinate_files(directory_.fd()); });
  state::finish_rollback(directory_);
  state::Staging& staging = staging_.emplace(directory_);
  const bool had_changes = staging.status().changes > 0 || staging.status().run_started != 0;
  state::note_lost_run(directory_, notify_);
  staging.clear();
  if (had_changes) note(audit::LogEntry("discard"));
  remove_if_expired();
  return had_changes;
}

std::string Sandbox::checkpoint(const std::optional<policy::SandboxName>& label) {
  state::Staging& staging = claim_settled("checkpoint");
  const std::vector<std::string> taken = state::checkpoint_labels(directory_);
  size_t number = 1;
  while (std::ranges::count(taken, std::to_string(number)) > 0) ++number;
  const policy::SandboxName chosen = label.value_or(policy::SandboxName(std::to_string(number)));
  state::save_checkpoint(directory_, staging, chosen);
  note(audit::LogEntry("checkpoint").add("label", chosen.text()));
  return chosen.text();
}

void Sandbox::rollback(const policy::SandboxName& label) {
  state::roll_back(directory_, claim_settled("roll back"), label);
  note(audit::LogEntry("rollback").add("label", label.text()));
}

void Sandbox::fork(const policy::SandboxName& name) { fork_from(claim_settled("fork"), name); }

void Sandbox::fork_as_it_is(const policy::SandboxName& name) {
  if (directory_.claim_for_edit()) return fork(name);
  state::check_bound(directory_);
  if (try_stat(directory_.fd(), state::kSubordinateIdsFile))
    fail("{} has files of subordinate ids, so it cannot be copied while it runs", this->name());
  remote::fetch_now(directory_.fd());
  fork_from(staging_.emplace(directory_), name);
}

void Sandbox::fork_from(state::Staging& staging, const policy::SandboxName& name) {
  state::fork_sandbox(state_, directory_, staging, name);
  const audit::LogEntry entry =
      audit::LogEntry("fork").add("from", this->name()).add("to", name.text());
  note(entry);
  if (const std::optional<state::SandboxDirectory> fork =
          state::SandboxDirectory::open(state_, name))
    state::note_in_log(*fork, entry, notify_);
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
  return workspace::Differ(std::bind_front(&Sandbox::tree_of, this), std::move(upcoming));
}

}  // namespace cordon::ops
