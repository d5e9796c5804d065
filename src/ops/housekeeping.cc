#include "ops/housekeeping.h"

#include <sys/file.h>

#include <algorithm>
#include <thread>

#include "backend/engine/container.h"
#include "backend/registry.h"
#include "base/error.h"
#include "remote/ssh.h"
#include "state/checkpoints.h"
#include "state/flush.h"
#include "state/logs.h"
#include "state/reserve.h"
#include "sys/tree.h"
#include "workspace/undo.h"

namespace cordon {
namespace {

std::optional<StateDirectory> open_state(const Place& place, const Notify& notify) {
  std::optional<StateDirectory> state = StateDirectory::open(place.state_directory.path);
  if (state) Ledger::recover_if_needed(state->fd(), notify);
  return state;
}

int64_t time_before(std::chrono::milliseconds age) {
  return wall_clock_now() - std::chrono::nanoseconds(age).count();
}

std::optional<uint64_t> count_live_changes(SandboxDirectory& directory) {
  try {
    return count_listed(Staging(directory).changes());
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::optional<LiveInfo> ask_status(const StateDirectory& state, const std::string& name,
                                   bool with_usage) {
  try {
    const std::optional<SandboxDirectory> directory =
        SandboxDirectory::open(state, SandboxName(name));
    const auto live = directory
                          ? LiveSandbox::reach(*directory, {.timeout = std::chrono::seconds(2),
                                                            .accepts_any_release = true})
                          : nullptr;
    return live ? std::optional(LiveInfo{live->is_detached(), live->status(with_usage)})
                : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

// CPU usage needs two samples. All sandboxes share one wait between the samples.
void measure(const StateDirectory& state, std::vector<SandboxInfo>& list) {
  std::vector<Clock::time_point> sampled_at;
  for (SandboxInfo& info : list) {
    if (info.is_running) info.live = ask_status(state, info.name, true);
    sampled_at.push_back(Clock::now());
  }
  for (size_t index = 0; index < list.size(); ++index) {
    std::optional<LiveInfo>& live = list[index].live;
    if (!live || live->status.usage.processes == 0) continue;
    std::this_thread::sleep_until(sampled_at[index] + std::chrono::milliseconds(200));
    const auto before = static_cast<double>(live->status.usage.cpu_microseconds);
    live = ask_status(state, list[index].name, true);
    if (!live) continue;
    const std::chrono::duration<double, std::micro> elapsed = Clock::now() - sampled_at[index];
    live->cpu_percent =
        std::max(static_cast<double>(live->status.usage.cpu_microseconds) - before, 0.0) * 100 /
        elapsed.count();
  }
}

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

void settle_if_possible(SandboxDirectory& directory, const Notify& notify) {
  try {
    Staging::claimed(directory, notify);
  } catch (const Error& error) {
    notify(fmt::format("{}: {}", directory.name().text(), error.what()));
  }
}

std::vector<SandboxInfo> list_sandboxes(const Notify& notify,
                                        const std::optional<std::string>& only) {
  const std::optional<StateDirectory> state = open_state(find_place(std::nullopt), notify);
  std::vector<SandboxInfo> list;
  if (!state) return list;
  for (const std::string& name : only ? std::vector{*only} : state->sandbox_names()) {
    std::optional<SandboxDirectory> directory = SandboxDirectory::open(*state, SandboxName(name));
    if (!directory) continue;
    const bool is_idle = directory->claim_for_edit();
    if (is_idle) settle_if_possible(*directory, notify);
    if (directory->is_removed()) continue;
    const Status status = directory->status();
    list.push_back(
        {name, directory->workspace(),
         directory->name() == SandboxName::default_for(directory->workspace()), !is_idle, status,
         is_idle && (status.changes == 0 || flushed_until(directory->fd()) >= status.settled),
         checkpoint_labels(*directory)});
    if (!is_idle) list.back().changes = count_live_changes(*directory);
    if (status.run_started == 0) list.back().changes = status.changes;
  }
  measure(*state, list);
  return list;
}

std::vector<SandboxRequest> list_requests(const Notify& notify) {
  const std::optional<StateDirectory> state = open_state(find_place(std::nullopt), notify);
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
  const std::optional<StateDirectory> state =
      StateDirectory::open(find_place(std::nullopt).state_directory.path);
  std::vector<std::string> names = state ? state->sandbox_names() : std::vector<std::string>();
  std::erase_if(names, [&](const std::string& name) {
    const std::optional<SandboxDirectory> directory =
        SandboxDirectory::open(*state, SandboxName(name));
    return !directory || !directory->is_running();
  });
  return names;
}

FoundLog open_log(const SandboxAddress& address, bool last, const Notify& notify) {
  const Place place = find_place(address.workspace);
  const std::optional<StateDirectory> state = open_state(place, notify);
  const std::optional<SandboxName> newest = state && last ? last_logged(*state) : std::nullopt;
  FoundLog log{
      newest.value_or(address.name.value_or(SandboxName::default_for(place.workspace.path)))};
  if (state) log.directory = find_log(*state, log.name);
  if (!log.directory) {
    fail(
        "there is no log for {}; `cordon ls` lists the sandboxes, and `cordon log --last` shows "
        "the newest log",
        address.name ? log.name.text() : "this workspace's default sandbox");
  }
  log.sandbox = SandboxDirectory::open(*state, log.name);
  if (log.sandbox && !log.sandbox->is_running() && log.sandbox->claim_for_edit()) {
    note_lost_run(*log.sandbox, notify);
    log.sandbox->release();
  }
  return log;
}

void forget_log_of(const SandboxName& name) {
  if (const auto state = StateDirectory::open(find_place(std::nullopt).state_directory.path))
    forget_log(*state, name);
}

void remove_shared_home(const SandboxName& name) {
  const std::optional<StateDirectory> state =
      StateDirectory::open(find_place(std::nullopt).state_directory.path);
  const Fd homes = state ? try_open(state->fd(), kSharedHomes, kOpenDirectory) : Fd();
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
  const std::optional<StateDirectory> state = StateDirectory::open(place.state_directory.path);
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
  const std::optional<StateDirectory> state = open_state(place, notify);
  const ContainerSweepResult sweep =
      state ? sweep_containers(state->path(), request.dry_run) : ContainerSweepResult();
  for (const std::string& failure : sweep.failures) notify("warning: " + failure);
  Collected collected{.containers = sweep.removed};
  for (const Backend* backend :
       request.dry_run ? std::span<const Backend* const>() : all_backends()) {
    if (!backend->obstacle(place, false)) backend->prune_cache(place);
    const SweepResult tidied = backend->sweep(place);
    collected.machines += tidied.machines;
    for (const std::string& failure : tidied.failures) notify("warning: " + failure);
  }
  if (!state) return collected;
  if (!request.dry_run) sweep_abandoned(*state);
  for (const std::string& name : state->sandbox_names()) {
    std::optional<SandboxDirectory> directory = SandboxDirectory::open(*state, SandboxName(name));
    if (!directory || !directory->claim_for_edit()) continue;
    if (directory->status().used > time_before(request.older_than)) continue;
    settle_if_possible(*directory, notify);
    const bool is_kept = holds_work(*directory) && !request.unapplied_too;
    (is_kept ? collected.kept : collected.sandboxes).push_back(name);
    if (is_kept || request.dry_run) continue;
    for (const std::string& failure : remove_remote_copies(directory->fd()))
      notify("warning: " + failure);
    directory->remove();
  }
  collected.logs = forget_logs_before(*state, time_before(request.older_than), request.dry_run);
  if (!Ledger::exists(state->fd())) return collected;
  Ledger ledger(state->fd(), notify);
  collected.undo_records = forget_old_transactions(ledger, request.older_than, request.dry_run);
  return collected;
}

}  // namespace cordon
