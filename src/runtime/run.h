// A whole run: select a sandbox, launch its guest, supervise it, and collect what it changed.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "audit/log.h"
#include "plan/plan.h"
#include "protocol/control.h"
#include "protocol/outcome.h"
#include "runtime/request.h"
#include "supervisor/footprint.h"
#include "supervisor/incidents.h"
#include "workspace/change_set.h"
#include "workspace/ledger.h"

namespace cordon::runtime {

struct RunResult {
  plan::Plan plan;
  protocol::Outcome outcome;
  protocol::Usage usage;
  std::optional<protocol::TransferCounts> transferred;
  supervisor::Incidents incidents;
  std::vector<protocol::PublishedPort> published;
  supervisor::Footprint footprint;
  audit::LogHead log;
  bool is_default = false;  // whether this is the workspace's default sandbox
  // All staged changes after the run (with --rm, those discarded), and whether the run added any.
  // If it did not, the changes are listed only for RunRequest::lists_changes.
  workspace::ChangeSet changes;
  bool changed = false;
  std::string transcript;  // the last output on a shared terminal
};

// Throws if the plan costs money, and the user does not agree.
void confirm_expense(const plan::Plan& plan, const RunRequest& request);

// Throws if the command could not be started, and then leaves no new state behind.
RunResult run_sandbox(const RunRequest& request, const workspace::Notify& notify);

struct SharedRunHooks {
  // The sandbox is live. This gets its directory, and must let go of the caller's terminal.
  std::function<void(FdRef directory)> on_live;
  workspace::Notify on_started;  // the command runs; this gets the sandbox's name
};
// As run_sandbox, for a request with `sharing`.
RunResult run_shared(const RunRequest& request, const workspace::Notify& notify,
                     const SharedRunHooks& hooks);

// As run_sandbox, but with no main command. Calls `on_ready` with the sandbox's name once it is
// live, and returns when it has been stopped.
RunResult run_without_command(const RunRequest& request, const workspace::Notify& notify,
                              const workspace::Notify& on_ready);

}  // namespace cordon::runtime
