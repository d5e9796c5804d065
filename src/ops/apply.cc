// Sandbox::apply and Sandbox::sync: the two directions of the merge.
#include <algorithm>

#include "base/error.h"
#include "ops/apply_choice.h"
#include "ops/auto_apply.h"
#include "ops/gc.h"
#include "ops/sandbox.h"
#include "state/git_format.h"
#include "state/git_marks.h"
#include "state/reserve.h"
#include "state/turns.h"
#include "workspace/git/branch.h"
#include "workspace/layers.h"
#include "workspace/tally.h"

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
      .add_if_set("risky", request.risky)
      .add_if_set("branch", request.branch)
      .add_if_set("automatic", request.is_automatic);
  return entry;
}

// Nothing on a branch runs before the user checks it out, so it takes the risky files too.
ApplyResult choose_for_branch(std::span<const workspace::StagedTree> trees,
                              const workspace::ChangeSet& all, const PathFilter& filter,
                              const ApplyRequest& request, const std::string& sandbox) {
  ApplyResult result{.unknown_git_format = state::find_unknown_git_format(trees, all)};
  if (!result.unknown_git_format.empty()) return result;
  const auto accepts = [&](const workspace::Change& change) {
    return filter.takes(change.path) && request.accepts(change);
  };
  result.applied = workspace::plan_branch(
      trees, all, {request.branch, sandbox, accepts, [&](const std::string& what) {
                     result.not_on_branch.insert(what);
                   }});
  if (!result.applied.empty() && !result.applied.refs.front().risk.empty() && !request.risky)
    result.held.refs = std::exchange(result.applied, {}).refs;
  return result;
}

workspace::RefreshResult refresh_stopped(std::span<workspace::StagedTree> trees, bool holds_git) {
  const workspace::Layers& layers = trees.front().manifest().header.layers;
  return workspace::refresh(
      trees, {.copy_limit = layers.shared.empty() ? std::nullopt : std::optional(layers.copy_limit),
              .inside = owner_of(stat_of(trees.front().files())),
              .holds_git = holds_git});
}

}  // namespace

// If either side saves a file during an attempt, the next one merges that too.
ApplyResult Sandbox::apply(const ApplyRequest& request) {
  constexpr int kMaxAttempts = 3;
  const Release release(*this);
  claim_or_hold();
  check_workspace();
  std::optional<ApplyResult> first;
  for (int attempt = 1;; ++attempt) {
    ApplyResult result;
    try {
      state::retry_with_reserve(state_.path(), [&] { result = apply_once(request); });
    } catch (const workspace::HostChanged& moved) {
      if (attempt < kMaxAttempts) continue;
      result.conflicts.changes.push_back(
          {.path = moved.what(), .conflict = workspace::Conflict::changed});
    } catch (const workspace::SandboxChanged&) {
      if (attempt < kMaxAttempts) continue;
      throw;
    } catch (const Error& error) {
      if (!state::is_disk_full(error.code())) throw;
      throw Error(fmt::format("{}; free some space, apply fewer paths, or drop large changes with "
                              "`cordon discard -- PATH`",
                              error.what()),
                  error.code());
    }
    if (first && !result.applied.empty()) first->saved_meanwhile = result.saved_meanwhile;
    if (first) return std::move(*first);
    // Only a merge may touch what the user has just saved.
    if (result.saved_meanwhile.empty() || request.force || request.markers ||
        !request.paths.empty() || request.narrow)
      return result;
    first = std::move(result);
  }
}

ApplyResult Sandbox::apply_once(ApplyRequest request) {
  workspace::Ledger ledger(state_.fd(), notify_);
  const Fd lock = workspace::lock_tree(workspace(), notify_);
  state::Staging& staging = open_staging();
  if (staging.status().suspect && !request.force) return {.is_suspect = true};
  if (hold_) request.is_automatic ? hold_->fetch() : hold_->pause();
  if (!request.is_automatic || !hold_) staging.finish_git_files();
  workspace::ChangeSet all = staging.changes({.partial = request.partial});
  if (request.narrow) {
    request.narrow(all, request);
    if (!request.partial.empty()) all = staging.changes({.partial = request.partial});
  }
  if (hold_) hold_->note_turn();
  const PathFilter filter(request.paths, workspace());
  filter.check_all_match(all);
  if (request.is_automatic && hold_ && is_git_at_work(staging.trees()))
    throw workspace::SandboxChanged("git's index");
  ApplyResult result;
  if (!request.branch.empty()) {
    result = choose_for_branch(staging.trees(), all, filter, request, name());
  } else {
    result = request.is_automatic
                 ? choose_automatically(staging.trees(), std::move(all), request)
                 : choose_for_apply(staging.trees(), std::move(all), filter, request);
  }
  if (!result.conflicts.empty()) return {.conflicts = std::move(result.conflicts)};
  if (staging.trees().empty()) return result;

  workspace::ApplyJob job{.sandbox = name(),
                          .summary = workspace::tally_applied(result.applied),
                          .keeps_staged = !request.branch.empty(),
                          .kept_directories = result.kept_directories,
                          .progress = request.progress};
  if (result.takes_git) job.git_state_except = result.git_left;
  if (hold_) job.on_read = [this] { hold_->resume_unless_remote(); };
  state::Turns(directory_).note_apply(staging.trees(), [&] {
    result.saved_meanwhile = workspace::apply_changes(ledger, staging.trees(), result.applied, job);
  });
  if (!result.applied.empty()) note(apply_entry(result, request));

  // The apply has succeeded. The next command retries any clean-up that fails from here on.
  try {
    if (hold_) {
      hold_->refresh(hold_->follows());
      hold_->finish();
    } else if (request.branch.empty()) {
      staging.settle_applied();
      remove_if_expired();
    }
    forget_old_transactions(ledger, kKeptFor, false);
  } catch (const Error& error) {
    notify_(fmt::format("cannot tidy up after the apply: {}", error.what()));
  }
  return result;
}

SyncResult Sandbox::sync(workspace::OnConflict on_conflict) {
  const Release release(*this);
  claim_or_hold();
  check_workspace();
  state::Staging& staging = open_staging();
  const std::span<workspace::StagedTree> trees = staging.trees();
  if (trees.empty()) return {};
  if (hold_) hold_->pause();
  staging.finish_git_files();
  const workspace::ChangeSet all = staging.changes({.is_for_sync = true});
  if (hold_) hold_->note_turn();
  if (const std::string format = state::find_unknown_git_format(trees, all); !format.empty())
    fail("cannot sync, as Cordon does not know the repository's format ({})", format);
  SyncResult result{workspace::plan_sync(trees, all, on_conflict)};
  if (!result.plan.conflicts.empty()) return result;

  if (result.plan.rewrites_own_work()) {
    state::save_checkpoint(directory_, staging, state::kBeforeSync, nullptr);
    result.has_checkpoint = true;
  }
  for (workspace::StagedTree& tree : trees) {
    tree.upgrade();
    if (tree.manifest().header.layers.shared.contains("")) workspace::stop_sharing(tree, false);
  }
  const bool is_snapshot = trees.front().manifest().header.is_snapshot;
  if (!hold_) staging.begin_run(wall_clock_now());
  const Owner inside = hold_ ? hold_->inside() : owner_of(stat_of(trees.front().files()));
  workspace::carry_out_sync(trees, all, result.plan, inside, [&](bool holds_git) {
    workspace::RefreshResult done =
        hold_ ? hold_->refresh(true, holds_git) : refresh_stopped(trees, holds_git);
    result.files += done.files;
    result.has_commits |= !holds_git || (done.moves_git && !done.holds_git);
    result.waiting = done.waiting;
    return done;
  });
  for (const workspace::StagedTree& tree : trees) {
    tree.manifest().header.is_snapshot = is_snapshot;
    tree.save();
  }
  note(audit::LogEntry("sync").add(
      "merged", result.plan.merged.changes.size() + result.plan.marked.changes.size()));
  if (hold_) {
    for (const workspace::ChangeSet* set : {&result.plan.merged, &result.plan.marked}) {
      for (const workspace::Change& change : set->changes)
        hold_->note_written({join(trees[change.tree].host_path(), change.path)});
    }
    state::renew_git_marks(directory_, trees);
    hold_->finish();
  } else {
    staging.settle();
  }
  return result;
}

}  // namespace cordon::ops
