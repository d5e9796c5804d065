// One command in a sandbox, from choosing the sandbox to what it changed.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "audit/log.h"
#include "protocol/outcome.h"
#include "backend/backend.h"
#include "plan/host/place.h"
#include "plan/plan.h"
#include "policy/sandbox_name.h"
#include "supervisor/footprint.h"
#include "supervisor/incidents.h"
#include "supervisor/terminal.h"
#include "workspace/change_set.h"
#include "workspace/ledger.h"

namespace cordon {

struct RunRequest {
  Policy policy;
  std::optional<SandboxName> name;
  bool separate = false;   // --new
  bool discarded = false;  // --rm
  TerminalChoice terminal = TerminalChoice::automatic;
  std::vector<std::string> command;  // empty: the user's shell
  std::optional<Place> place;        // the policy's, if it has been found already
  bool keeps_footprint = false;
  bool is_for_copy = false;  // for `create`: it runs nothing else, and ends by itself
  std::function<void(const Plan& plan)> on_live;  // for `create`: called by the supervisor
  std::optional<std::string> options;             // encoded, for a later move
  // Shows what will be paid for, and says whether the user agrees. Without it, nobody does.
  std::function<bool(const std::string& expense)> confirm;
  decltype(Herald::progress) progress;
};

struct RunResult {
  Plan plan;
  Outcome outcome;
  Usage usage;
  std::optional<TransferCounts> transferred;
  Incidents incidents;
  Footprint footprint;
  LogHead log;
  bool is_default = false;  // commands find the sandbox without its name
  // All that the sandbox holds after the run, or for --rm held, and whether the run added to it.
  ChangeSet changes;
  bool changed = false;
};

// Throws if the plan costs money, and the user does not agree.
void confirm_expense(const Plan& plan, const RunRequest& request);

// Throws if the command could not be started, and leaves nothing new behind then.
RunResult run_sandbox(const RunRequest& request, const Notify& notify);

// Starts a sandbox with no command, leaves its supervisor behind, and returns its name. `at_end` is
// called in that process, when the sandbox has stopped.
std::string create_sandbox(const RunRequest& request, const Notify& notify,
                           const std::function<void(const RunResult& result)>& at_end);

// As create_sandbox, but this process becomes the supervisor.
void supervise_sandbox(const RunRequest& request, const Notify& notify,
                       const std::function<void(const RunResult& result)>& at_end,
                       const std::function<void(const std::string& name)>& on_detached);

// The plan that run_sandbox would follow. Changes nothing.
Plan explain_sandbox(const RunRequest& request);

// Does the slow work of a backend's first use, if there is any, ahead of a run that would.
void prepare_sandbox(const RunRequest& request, const Notify& notify);

}  // namespace cordon
