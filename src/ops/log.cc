#include "ops/log.h"

#include "state/logs.h"

namespace cordon::ops {

FoundLog open_log(const SandboxAddress& address, bool last, const workspace::Notify& notify) {
  const plan::Place place = plan::find_place(address.workspace);
  const std::optional<state::StateDirectory> state = open_recovered_state(place, notify);
  const std::optional<policy::SandboxName> newest =
      state && last ? state::last_logged(*state) : std::nullopt;
  FoundLog log{newest.value_or(
      address.name.value_or(policy::SandboxName::default_for(place.workspace.path)))};
  if (state) log.directory = state::find_log(*state, log.name);
  if (!log.directory) {
    fail(
        "there is no log for {}; `cordon ls` lists the sandboxes, and `cordon log --last` shows "
        "the newest log",
        address.name ? log.name.text() : "this workspace's default sandbox");
  }
  log.sandbox = state::SandboxDirectory::open(*state, log.name);
  if (log.sandbox && !log.sandbox->is_running() && log.sandbox->claim_for_edit()) {
    state::note_lost_run(*log.sandbox, notify);
    log.sandbox->release();
  }
  return log;
}

void forget_log_of(const policy::SandboxName& name) {
  if (const auto state =
          state::StateDirectory::open(plan::find_place(std::nullopt).state_directory.path))
    state::forget_log(*state, name);
}

}  // namespace cordon::ops
