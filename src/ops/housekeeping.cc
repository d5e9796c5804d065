#include "ops/housekeeping.h"

#include <sys/file.h>

#include <algorithm>
#include <thread>

#include "backend/engine/container.h"
#include "remote/ssh.h"
#include "backend/registry.h"
#include "state/checkpoints.h"
#include "state/flush.h"
#include "state/logs.h"
#include "state/reserve.h"
#include "base/error.h"
#include "sys/tree.h"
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

std::optional<uint64_t> count_live_changes(SandboxFolder& folder) {
  try {
    return count_listed(Staging(folder).changes());
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::optional<LiveInfo> ask_status(const StateFolder& state, const std::string& name,
                                   bool with_usage) {
  try {
    const std::optional<SandboxFolder> folder = SandboxFolder::open(state, SandboxName(name));
    const auto live = folder ? LiveSandbox::reach(*folder, {.patience = std::chrono::seconds(2),
                                                            .accepts_any_release = true})
                             : nullptr;
    return live ? std::optional(LiveInfo{live->is_detached(), live->status(with_usage)})
                : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

// CPU usage needs two samples. All sandboxes share one wait between the samples.
void measure(const StateFolder& state, std::vector<SandboxInfo>& list) {
  std::vector<Clock::time_point> looked;
  for (SandboxInfo& info : list) {
    if (info.is_running) info.live = ask_status(state, info.name, true);
    looked.push_back(Clock::now());
  }
  for (size_t index = 0; index < list.size(); ++index) {
    std::optional<LiveInfo>& live = list[index].live;
    if (!live || live->status.usage.processes == 0) continue;
    std::this_thread::sleep_until(looked[index] + std::chrono::milliseconds(200));
    const auto before = static_cast<double>(live->status.usage.cpu_microseconds);
    live = ask_status(state, list[index].name, true);
    if (!live) continue;
    const std::chrono::duration<double, std::micro> elapsed = Clock::now() - looked[index];
    live->cpu_percent =
        std::max(static_cast<double>(live->status.usage.cpu_microseconds) - before, 0.0) * 100 /
        elapsed.count();
  }
}

UndoResult undo_once(const StateFolder& state, const Place& place, const SandboxAddress& address,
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

void settle_if_possible(SandboxFolder& folder, const Notify& notify) {
  try {
    Staging::claimed(folder, notify);
  } catch (const Error& error) {
    notify(fmt::format("{}: {}", folder.name().text(), error.what()));
  }
}

std::vector<SandboxInfo> list_sandboxes(const Notify& notify,
                                        const std::optional<std::string>& only) {
  const std::optional<StateFolder> state = open_state(find_place(std::nullopt), notify);
  std::vector<SandboxInfo> list;
  if (!state) return list;
  for (const std::string& name : only ? std::vector{*only} : state->sandbox_names()) {
    std::optional<SandboxFolder> folder = SandboxFolder::open(*state, SandboxName(name));
    if (!folder) continue;
    const bool is_idle = folder->claim_for_edit();
    if (is_idle) settle_if_possible(*folder, notify);
    if (folder->is_removed()) continue;
    const Status status = folder->status();
    list.push_back(
        {name, folder->workspace(), folder->name() == SandboxName::default_for(folder->workspace()),
         !is_idle, status,
         is_idle && (status.changes == 0 || flushed_until(folder->fd()) >= status.settled),
         checkpoint_labels(*folder)});
    if (!is_idle) list.back().changes = count_live_changes(*folder);
    if (status.run_started == 0) list.back().changes = status.changes;
  }
  measure(*state, list);
  return list;
}

std::vector<SandboxRequest> list_requests(const Notify& notify) {
  const std::optional<StateFolder> state = open_state(find_place(std::nullopt), notify);
  std::vector<SandboxRequest> all;
  if (!state) return all;
  for (const std::string& name : running_sandboxes()) {
    const std::optional<LiveInfo> live = ask_status(*state, name, false);
    if (!live)
      notify(fmt::format("{} does not answer, so its requests are not listed; it may be suspended",
                         name));
    for (const WaitingRequest& request : live.value_or(LiveInfo()).status.requests)
      all.push_back({SandboxName(name), request});
  }
  std::ranges::stable_sort(all, {}, [](const SandboxRequest& each) { return each.request.since; });
  return all;
}

std::vector<std::string> running_sandboxes() {
  const std::optional<StateFolder> state =
      StateFolder::open(find_place(std::nullopt).state_folder.path);
  std::vector<std::string> names = state ? state->sandbox_names() : std::vector<std::string>();
  std::erase_if(names, [&](const std::string& name) {
    const std::optional<SandboxFolder> folder = SandboxFolder::open(*state, SandboxName(name));
    return !folder || !folder->is_running();
  });
  return names;
}

FoundLog open_log(const SandboxAddress& address, bool last, const Notify& notify) {
  const Place place = find_place(address.workspace);
  const std::optional<StateFolder> state = open_state(place, notify);
  const std::optional<SandboxName> newest = state && last ? last_logged(*state) : std::nullopt;
  FoundLog log{
      newest.value_or(address.name.value_or(SandboxName::default_for(place.workspace.path)))};
  if (state) log.folder = find_log(*state, log.name);
  if (!log.folder) {
    fail(
        "there is no log for {}; `cordon ls` lists the sandboxes, and `cordon log --last` shows "
        "the newest log",
        address.name ? log.name.text() : "this workspace's default sandbox");
  }
  log.sandbox = SandboxFolder::open(*state, log.name);
  if (log.sandbox && !log.sandbox->is_running() && log.sandbox->claim_for_edit()) {
    note_lost_run(*log.sandbox, notify);
    log.sandbox->release();
  }
  return log;
}

void forget_log_of(const SandboxName& name) {
  if (const auto state = StateFolder::open(find_place(std::nullopt).state_folder.path))
    forget_log(*state, name);
}

void remove_shared_home(const SandboxName& name) {
  const std::optional<StateFolder> state =
      StateFolder::open(find_place(std::nullopt).state_folder.path);
  const Fd homes = state ? try_open(state->fd(), kSharedHomes, kOpenFolder) : Fd();
  if (!homes || !try_stat(homes, name.text()))
    fail("there is no shared home named {}", name.text());
  const Fd lock = open_file(homes, "." + name.text(), O_RDWR | O_CREAT, 0600);
  if (flock(lock.get(), LOCK_EX | LOCK_NB) < 0)
    fail("a running sandbox has the home {}; stop it first", name.text());
  remove_tree(homes, name.text());
}

UndoResult undo_last_apply(const SandboxAddress& address, bool force, const Progress& progress,
                           const Notify& notify) {
  const Place place = find_place(address.workspace);
  const std::optional<StateFolder> state = StateFolder::open(place.state_folder.path);
  if (!state) return {};
  UndoResult result;
  retry_with_reserve(state->path(),
                     [&] { result = undo_once(*state, place, address, force, progress, notify); });
  return result;
}

// Removes the oldest first, so that an apply's record never outlives the record of its undo.
size_t forget_old_transactions(Ledger& ledger, std::chrono::milliseconds older_than, bool dry_run) {
  const std::vector<std::string> ids = ledger.ids_before(time_before(older_than));
  for (const std::string& id : ids) {
    if (!dry_run) ledger.forget(id);
  }
  return ids.size();
}

Collected collect_garbage(const CollectRequest& request, const Notify& notify) {
  const Place place = find_place(std::nullopt);
  const std::optional<StateFolder> state = open_state(place, notify);
  const Sweep sweep = state ? sweep_containers(state->path(), request.dry_run) : Sweep();
  for (const std::string& failure : sweep.failures) notify("warning: " + failure);
  Collected collected{.containers = sweep.removed};
  for (const Backend* backend :
       request.dry_run ? std::span<const Backend* const>() : all_backends()) {
    if (!backend->obstacle(place, false)) backend->tidy(place);
    const Tidied tidied = backend->sweep(place);
    collected.machines += tidied.machines;
    for (const std::string& failure : tidied.failures) notify("warning: " + failure);
  }
  if (!state) return collected;
  if (!request.dry_run) sweep_abandoned(*state);
  for (const std::string& name : state->sandbox_names()) {
    std::optional<SandboxFolder> folder = SandboxFolder::open(*state, SandboxName(name));
    if (!folder || !folder->claim_for_edit()) continue;
    if (folder->status().used > time_before(request.older_than)) continue;
    settle_if_possible(*folder, notify);
    const bool is_kept = holds_work(*folder) && !request.unapplied_too;
    (is_kept ? collected.kept : collected.sandboxes).push_back(name);
    if (is_kept || request.dry_run) continue;
    for (const std::string& failure : forget_far_copies(folder->fd()))
      notify("warning: " + failure);
    folder->remove();
  }
  collected.logs = forget_logs_before(*state, time_before(request.older_than), request.dry_run);
  if (!Ledger::exists(state->fd())) return collected;
  Ledger ledger(state->fd(), notify);
  collected.undo_records = forget_old_transactions(ledger, request.older_than, request.dry_run);
  return collected;
}

}  // namespace cordon
