#include "ops/undo.h"

#include <algorithm>
#include <ranges>

#include "base/text.h"
#include "ops/review.h"
#include "state/logs.h"
#include "state/relocation.h"
#include "state/reserve.h"

namespace cordon::ops {
namespace {

std::optional<state::StateDirectory> open_state_for_undo(const plan::Place& place,
                                                         const SandboxAddress& address,
                                                         const workspace::Notify& notify) {
  std::optional<state::StateDirectory> state =
      state::StateDirectory::open(place.state_directory.path);
  if (!state) return state;
  state::follow_workspace(*state, place.workspace.path, std::nullopt, notify);
  // The sandbox may be gone, so only its journal knows the workspace.
  if (address.name) {
    for (const std::string& path : workspace::Ledger::workspaces(state->fd()))
      state::follow_workspace(*state, path, address.name, notify);
  }
  return state;
}

// The latest first.
std::vector<workspace::Journal> undoable(const workspace::Ledger& ledger, const plan::Place& place,
                                         const SandboxAddress& address) {
  std::vector<workspace::Journal> journals = ledger.history();
  std::set<std::string> undone;
  for (const workspace::Journal& journal : journals) undone.insert(journal.undoes);
  std::erase_if(journals, [&](const workspace::Journal& journal) {
    const bool is_named = address.name ? journal.sandbox == address.name->text()
                                       : journal.roots.at(0) == place.workspace.path;
    return !is_named || !journal.undoes.empty() || undone.contains(journal.id);
  });
  std::ranges::reverse(journals);
  return journals;
}

// Format 1 has no summary.
PastApply past_apply_of(const workspace::Journal& journal) {
  return {journal.time, journal.sandbox,
          journal.summary.empty() ? "changes to " + count_of(journal.steps.size(), "path")
                                  : journal.summary,
          journal.id};
}

UndoResult undo_once(const state::StateDirectory& state, const plan::Place& place,
                     const SandboxAddress& address, workspace::UndoJob job,
                     const workspace::Notify& notify, const std::optional<std::string>& only) {
  workspace::Ledger ledger(state.fd(), notify);
  const std::vector<workspace::Journal> journals = undoable(ledger, place, address);
  if (only && (journals.empty() || journals.front().id != *only))
    throw Error("the apply that was shown is no longer the last one, so nothing was undone",
                kOutdated);
  if (journals.empty()) return {};
  const workspace::Journal& last = journals.front();
  const Fd lock = workspace::lock_tree(last.roots.at(0), notify);
  job.place = {state.path(), last.roots.at(0)};
  UndoResult result{past_apply_of(last), "", workspace::undo_apply(ledger, last, job)};
  if (!result.undone.edited.empty() || job.is_dry_run) return result;
  result.kept_in = fmt::format("{}/undo/{}/old", state.path(), ledger.ids_before(INT64_MAX).back());
  if (const Fd log = state::find_log(state, policy::SandboxName(last.sandbox)))
    state::note_in_log(log, audit::LogEntry("undo"), notify);
  return result;
}

}  // namespace

std::vector<PastApply> list_applies(const SandboxAddress& address,
                                    const workspace::Notify& notify) {
  const plan::Place place = plan::find_place(address.workspace);
  const std::optional<state::StateDirectory> state = open_state_for_undo(place, address, notify);
  std::vector<PastApply> applies;
  if (!state || !workspace::Ledger::exists(state->fd())) return applies;
  for (const workspace::Journal& journal :
       undoable(workspace::Ledger(state->fd(), notify), place, address))
    applies.push_back(past_apply_of(journal));
  return applies;
}

UndoResult undo_last_apply(const SandboxAddress& address, workspace::UndoJob job,
                           const workspace::Notify& notify,
                           const std::optional<std::string>& only) {
  const plan::Place place = plan::find_place(address.workspace);
  const std::optional<state::StateDirectory> state = open_state_for_undo(place, address, notify);
  UndoResult result;
  if (state)
    state::retry_with_reserve(
        state->path(), [&] { result = undo_once(*state, place, address, job, notify, only); });
  return result;
}

}  // namespace cordon::ops
