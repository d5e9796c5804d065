// The methods of Sandbox that act on a turn.
#include "ops/sandbox.h"
#include "state/git_marks.h"

namespace cordon::ops {
namespace {

state::RolledBack roll_back_to_turn(state::Turns& turns, TurnNumber turn,
                                    const state::SandboxDirectory& target,
                                    state::Staging& staging) {
  for (const workspace::StagedTree& tree : staging.trees())
    tree.look({staging.status().run_started});
  state::RolledBack result = turns.roll_back(turn, target, staging.trees());
  staging.forget_look();
  return result;
}

// If this is interrupted, the next command counts the changes again, as after a killed run.
state::RolledBack roll_back_stopped(state::Turns& turns, TurnNumber turn,
                                    const state::SandboxDirectory& target,
                                    state::Staging& staging) {
  staging.begin_run(wall_clock_now());
  state::RolledBack result = roll_back_to_turn(turns, turn, target, staging);
  staging.settle();
  return result;
}

}  // namespace

workspace::ChangeSet Sandbox::show(state::TurnDiff diff) {
  open_other_ = std::move(diff.open_before);
  open_own_ = std::move(diff.open_after);
  return std::move(diff.set);
}

workspace::ChangeSet Sandbox::changes_of(TurnNumber turn) {
  return show(turns_.emplace(directory_).changes_of(turn));
}

workspace::ChangeSet Sandbox::changes_since(TurnNumber turn) {
  state::Staging& staging = read_staging();
  state::Turns& turns = turns_.emplace(directory_);
  static_cast<void>(turns.find_saved(turn));
  if (staging.trees().empty())
    fail("the sandbox {} has no files to compare yet; start it first", name());
  const workspace::StagedTree& tree = staging.trees().front();
  workspace::look_for_own_changes(tree, staging.status().run_started, nullptr);
  workspace::ChangeSet set = show(turns.changes_since(turn, tree));
  directory_.release();
  return set;
}

state::RolledBack Sandbox::rollback(TurnNumber turn) {
  const Release release(*this);
  claim_or_hold();
  check_workspace();
  state::Staging& staging = open_own_files();
  state::Turns(directory_).check_fits(turn, directory_, staging.trees());
  std::optional<state::LiveCheckpoint> live;
  if (hold_) live = {hold_->for_checkpoints().pause, [] {}};
  state::save_checkpoint(directory_, staging, state::kBeforeRollback, live ? &*live : nullptr);
  if (hold_) hold_->note_turn();
  state::Turns turns(directory_);
  const std::optional<TurnNumber> kept = turns.keep_replaced(staging.trees(), turn);
  turns.save();
  state::RolledBack result;
  if (hold_) {
    result = roll_back_to_turn(turns, turn, directory_, staging);
    hold_->note_written(result.written);
    hold_->refresh(hold_->follows());
    state::renew_git_marks(directory_, staging.trees());
    hold_->finish();
  } else {
    result = roll_back_stopped(turns, turn, directory_, staging);
  }
  if (kept) result.kept_as = kept->text();
  note(audit::LogEntry("rollback").add("turn", turn.value));
  return result;
}

void Sandbox::roll_back_fork(state::SandboxDirectory& fork, TurnNumber turn) {
  state::Turns turns(directory_);
  state::Staging staging(fork);
  turns.check_fits(turn, fork, staging.trees());
  const state::RolledBack result = roll_back_stopped(turns, turn, fork, staging);
  for (const std::string& remark : result.remarks()) notify_(remark);
}

}  // namespace cordon::ops
