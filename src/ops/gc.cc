#include "ops/gc.h"

#include <sys/file.h>

#include <algorithm>

#include "backend/engine/container.h"
#include "backend/registry.h"
#include "base/error.h"
#include "ops/build/cache.h"
#include "remote/ssh.h"
#include "state/logins.h"
#include "state/logs.h"
#include "state/relocation.h"
#include "state/spares.h"
#include "sys/tree.h"

namespace cordon::ops {
namespace {

int64_t time_before(std::chrono::milliseconds age) {
  return wall_clock_now() - std::chrono::nanoseconds(age).count();
}

}  // namespace

void remove_shared_home(const policy::SandboxName& name) {
  const std::optional<state::StateDirectory> state =
      state::StateDirectory::open(plan::find_place(std::nullopt).state_directory.path);
  const Fd homes = state ? try_open(state->fd(), plan::kSharedHomes, kOpenDirectory) : Fd();
  const bool had_login = state && state::remove_login(state->fd(), name.text());
  if (!homes || !try_stat(homes, name.text())) {
    if (!had_login) fail("there is no shared home or login named {}", name.text());
    return;
  }
  const Fd lock = open_file(homes, "." + name.text(), O_RDWR | O_CREAT, 0600);
  if (flock(lock.get(), LOCK_EX | LOCK_NB) < 0)
    fail("a running sandbox has the home {}; stop it first", name.text());
  remove_tree(homes, name.text());
}

// Removes the oldest first, so that an apply's record never outlives the record of its undo.
size_t forget_old_transactions(workspace::Ledger& ledger, std::chrono::milliseconds older_than,
                               bool dry_run) {
  const std::vector<std::string> ids = ledger.ids_before(time_before(older_than));
  for (const std::string& id : ids) {
    if (!dry_run) ledger.forget(id);
  }
  return ids.size();
}

Collected collect_garbage(const CollectRequest& request, const workspace::Notify& notify) {
  const plan::Place place = plan::find_place(std::nullopt);
  const std::optional<state::StateDirectory> state = open_recovered_state(place, notify);
  const size_t build_cache =
      state ? forget_build_cache(state->path(), time_before(request.older_than), request.dry_run)
            : 0;
  if (request.only_build_cache) return {.build_cache = build_cache};
  const backend::ContainerSweepResult sweep =
      state ? backend::sweep_containers(state->path(), request.dry_run)
            : backend::ContainerSweepResult();
  for (const std::string& failure : sweep.failures) notify("warning: " + failure);
  Collected collected{.containers = sweep.removed, .build_cache = build_cache};
  for (const backend::Backend* backend :
       request.dry_run ? std::span<const backend::Backend* const>() : backend::all_backends()) {
    if (!backend->obstacle(place, false)) backend->prune_cache(place);
    const backend::SweepResult tidied = backend->sweep(place);
    collected.machines += tidied.machines;
    for (const std::string& failure : tidied.failures) notify("warning: " + failure);
  }
  if (!state) return collected;
  state::follow_all_workspaces(*state, notify);
  if (!request.dry_run) state::sweep_abandoned(*state);
  for (const std::string& name : state->sandbox_names()) {
    std::optional<state::SandboxDirectory> directory =
        state::SandboxDirectory::open(*state, policy::SandboxName(name));
    if (!directory || !directory->claim_for_edit()) continue;
    if (directory->status().used > time_before(request.older_than)) continue;
    settle_if_possible(*directory, notify);
    const bool is_kept = state::holds_work(*directory) && !request.unapplied_too;
    (is_kept ? collected.kept : collected.sandboxes).push_back(name);
    if (is_kept || request.dry_run) continue;
    for (const std::string& failure : remote::remove_remote_copies(directory->fd()))
      notify("warning: " + failure);
    directory->remove();
  }
  if (!request.dry_run) state::forget_spares(state->path(), time_before(request.older_than));
  collected.logs =
      state::forget_logs_before(*state, time_before(request.older_than), request.dry_run);
  if (workspace::Ledger::exists(state->fd())) {
    workspace::Ledger ledger(state->fd(), notify);
    collected.undo_records = forget_old_transactions(ledger, request.older_than, request.dry_run);
  }
  if (!request.dry_run) state::forget_unused_workspaces(*state);
  return collected;
}

}  // namespace cordon::ops
