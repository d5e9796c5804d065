#include "ops/undo.h"

#include <algorithm>

#include "state/logs.h"
#include "state/reserve.h"
#include "workspace/undo.h"

namespace cordon {
namespace {

UndoResult undo_once(const StateDirectory& state, const Place& place, const SandboxAddress& address,
                     bool force, const Progress& progress, const Notify& notify) {
  Ledger ledger(state.fd(), notify);
  const std::vector<Journal> history = ledger.history();
  const auto is_wanted = [&](const Journal& journal) {
    const bool is_named = address.name ? journal.sandbox == address.name->text()
                                       : journal.roots.at(0) == place.workspace.path;
    return is_named && journal.undoes.empty() &&
           std::ranges::count(history, journal.id, &Journal::undoes) == 0;
  };
  const auto last = std::find_if(history.rbegin(), history.rend(), is_wanted);
  if (last == history.rend()) return {};
  const Fd lock = lock_tree(last->roots.at(0), notify);
  UndoResult result{true, last->sandbox, "", undo_apply(ledger, *last, force, progress)};
  if (!result.edited.empty()) return result;
  result.kept_in = fmt::format("{}/undo/{}/old", state.path(), ledger.ids_before(INT64_MAX).back());
  if (const Fd log = find_log(state, SandboxName(last->sandbox)))
    note_in_log(log, LogEntry("undo"), notify);
  return result;
}

}  // namespace

UndoResult undo_last_apply(const SandboxAddress& address, bool force, const Progress& progress,
                           const Notify& notify) {
  const Place place = find_place(address.workspace);
  const std::optional<StateDirectory> state = StateDirectory::open(place.state_directory.path);
  if (!state) return {};
  UndoResult result;
  retry_with_reserve(state->path(),
                     [&] { result = undo_once(*state, place, address, force, progress, notify); });
  return result;
}

}  // namespace cordon
