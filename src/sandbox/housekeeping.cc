#include "sandbox/housekeeping.h"

#include <algorithm>

#include "sandbox/checkpoints.h"
#include "sandbox/flush.h"
#include "sys/error.h"
#include "workspace/undo.h"

namespace cordon {
namespace {

std::optional<StateFolder> open_state(const Place& place, const Notify& notify) {
  std::optional<StateFolder> state = StateFolder::open(place.state_folder.path);
  if (state) Ledger::recover_if_needed(state->fd(), notify);
  return state;
}

int64_t time_before(std::chrono::milliseconds age) {
  return wall_clock_now() - std::chrono::nanoseconds(age).count();
}

// One whose changes cannot be listed, as when its workspace is gone, stays marked as unsettled.
void settle_if_needed(SandboxFolder& folder, const Notify& notify) {
  try {
    Staging::claimed(folder, notify);
  } catch (const Error& error) {
    notify(fmt::format("{}: {}", folder.name().text(), error.what()));
  }
}

}  // namespace

std::vector<SandboxInfo> list_sandboxes(const Notify& notify) {
  const std::optional<StateFolder> state = open_state(find_place(std::nullopt), notify);
  std::vector<SandboxInfo> list;
  for (const std::string& name : state ? state->sandbox_names() : std::vector<std::string>()) {
    std::optional<SandboxFolder> folder = SandboxFolder::open(*state, SandboxName(name));
    if (!folder) continue;
    const bool is_idle = folder->claim_for_edit();
    if (is_idle) settle_if_needed(*folder, notify);
    if (folder->is_removed()) continue;
    const Status status = folder->status();
    list.push_back(
        {name, folder->workspace(), folder->name() == SandboxName::default_for(folder->workspace()),
         !is_idle, status,
         is_idle && (status.changes == 0 || flushed_until(folder->fd()) >= status.settled),
         checkpoint_labels(*folder)});
  }
  return list;
}

UndoResult undo_last_apply(const SandboxAddress& address, bool force, const Progress& progress,
                           const Notify& notify) {
  const Place place = find_place(address.workspace);
  const std::optional<StateFolder> state = StateFolder::open(place.state_folder.path);
  if (!state) return {};
  Ledger ledger(state->fd(), notify);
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
  if (result.edited.empty())
    result.kept_in =
        fmt::format("{}/undo/{}/old", state->path(), ledger.ids_before(INT64_MAX).back());
  return result;
}

// Oldest first, so an apply never outlasts the record that it was undone.
size_t forget_old_transactions(Ledger& ledger, std::chrono::milliseconds older_than, bool dry_run) {
  const std::vector<std::string> ids = ledger.ids_before(time_before(older_than));
  for (const std::string& id : ids) {
    if (!dry_run) ledger.forget(id);
  }
  return ids.size();
}

Collected collect_garbage(const CollectRequest& request, const Notify& notify) {
  const std::optional<StateFolder> state = open_state(find_place(std::nullopt), notify);
  Collected collected;
  if (!state) return collected;
  if (!request.dry_run) sweep_abandoned(*state);
  for (const std::string& name : state->sandbox_names()) {
    std::optional<SandboxFolder> folder = SandboxFolder::open(*state, SandboxName(name));
    if (!folder || !folder->claim_for_edit()) continue;
    if (folder->status().used > time_before(request.older_than)) continue;
    settle_if_needed(*folder, notify);
    const bool is_kept = holds_work(*folder) && !request.unapplied_too;
    (is_kept ? collected.kept : collected.sandboxes).push_back(name);
    if (!is_kept && !request.dry_run) folder->remove();
  }
  Ledger ledger(state->fd(), notify);
  collected.undo_records = forget_old_transactions(ledger, request.older_than, request.dry_run);
  return collected;
}

}  // namespace cordon
