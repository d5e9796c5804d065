#include "ops/undo.h"

#include <algorithm>

#include "state/logs.h"
#include "state/relocation.h"
#include "state/reserve.h"
#include "workspace/undo.h"

namespace cordon::ops {
namespace {

UndoResult undo_once(const state::StateDirectory& state, const plan::Place& place,
                     const SandboxAddress& address, bool force, const workspace::Progress& progress,
                     const workspace::Notify& notify) {
  workspace::Ledger ledger(state.fd(), notify);
  const std::vector<workspace::Journal> history = ledger.history();
  const auto is_wanted = [&](const workspace::Journal& journal) {
    const bool is_named = address.name ? journal.sandbox == address.name->text()
                                       : journal.roots.at(0) == place.workspace.path;
    return is_named && journal.undoes.empty() &&
           std::ranges::count(history, journal.id, &workspace::Journal::undoes) == 0;
  };
  const auto last = std::find_if(history.rbegin(), history.rend(), is_wanted);
  if (last == history.rend()) return {};
  const Fd lock = workspace::lock_tree(last->roots.at(0), notify);
  UndoResult result{true, last->sandbox, "", workspace::undo_apply(ledger, *last, force, progress)};
  if (!result.edited.empty()) return result;
  result.kept_in = fmt::format("{}/undo/{}/old", state.path(), ledger.ids_before(INT64_MAX).back());
  if (const Fd log = state::find_log(state, policy::SandboxName(last->sandbox)))
    state::note_in_log(log, audit::LogEntry("undo"), notify);
  return result;
}

}  // namespace

UndoResult undo_last_apply(const SandboxAddress& address, bool force,
                           const workspace::Progress& progress, const workspace::Notify& notify) {
  const plan::Place place = plan::find_place(address.workspace);
  const std::optional<state::StateDirectory> state =
      state::StateDirectory::open(place.state_directory.path);
  if (!state) return {};
  state::follow_workspace(*state, place.workspace.path, std::nullopt, notify);
  // The sandbox may be gone, so only its journal knows the workspace.
  if (address.name) {
    for (const std::string& path : workspace::Ledger::workspaces(state->fd()))
      state::follow_workspace(*state, path, address.name, notify);
  }
  UndoResult result;
  state::retry_with_reserve(
      state->path(), [&] { result = undo_once(*state, place, address, force, progress, notify); });
  return result;
}

}  // namespace cordon::ops
