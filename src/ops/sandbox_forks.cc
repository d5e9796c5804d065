// Forks of a sandbox: one for the user, and many at once for a server.
#include "base/wall_clock.h"
#include "ops/sandbox.h"
#include "state/flush.h"
#include "state/fork.h"
#include "state/logs.h"
#include "workspace/clone.h"

namespace cordon::ops {

void Sandbox::fork(const policy::SandboxName& name, std::optional<TurnNumber> before) {
  const Release release(*this);
  claim_or_hold();
  state::Staging& staging = open_staging();
  state::ForkOptions options;
  if (before) {
    static_cast<void>(state::Turns(directory_).find_saved(*before));
    options.adjust = [&](state::SandboxDirectory& fork) { roll_back_fork(fork, *before); };
  }
  copy_to_fork(staging, name, options);
  note_fork(name, before);
}

// Only the first fork is made from this sandbox, whose pause is thus as short as for one.
void Sandbox::fork_sharing(const std::vector<policy::SandboxName>& names, bool is_snapshot) {
  const Release release(*this);
  claim_or_hold();
  const auto make_the_others = [&](state::SandboxDirectory& first) {
    if (names.size() == 1 && !is_snapshot) return;
    state::Staging staging(first);
    for (const workspace::StagedTree& tree : staging.trees()) workspace::prepare_for_clones(tree);
    if (is_snapshot) state::flush_now(first.fd(), wall_clock_now());
    for (const policy::SandboxName& name : std::span(names).subspan(1))
      state::fork_sandbox(state_, first, staging, name, {.flushes = is_snapshot});
  };
  copy_to_fork(open_staging(), names.at(0),
               {.shares = true, .flushes = is_snapshot, .adjust = make_the_others});
  for (const policy::SandboxName& name : names) note_fork(name, std::nullopt);
}

void Sandbox::copy_to_fork(state::Staging& staging, const policy::SandboxName& name,
                           state::ForkOptions options) {
  if (hold_) {
    hold_->pause();
    options.on_copied = [this] { hold_->finish(); };
  }
  state::fork_sandbox(state_, directory_, staging, name, options);
}

void Sandbox::note_fork(const policy::SandboxName& name, std::optional<TurnNumber> before) {
  const audit::LogEntry entry = audit::LogEntry("fork")
                                    .add("from", this->name())
                                    .add("to", name.text())
                                    .add_if_set("turn", before.value_or(TurnNumber()).value);
  note(entry);
  if (const std::optional<state::SandboxDirectory> fork =
          state::SandboxDirectory::open(state_, name))
    state::note_in_log(*fork, entry, notify_);
}

}  // namespace cordon::ops
