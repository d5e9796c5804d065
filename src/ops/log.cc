#include "ops/log.h"

#include "state/logs.h"

namespace cordon {

FoundLog open_log(const SandboxAddress& address, bool last, const Notify& notify) {
  const Place place = find_place(address.workspace);
  const std::optional<StateDirectory> state = open_recovered_state(place, notify);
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

}  // namespace cordon
