// Runs one command in a sandbox, from choosing the sandbox to collecting the changes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "audit/log.h"
#include "backend/backend.h"
#include "plan/host/place.h"
#include "plan/plan.h"
#include "policy/sandbox_name.h"
#include "protocol/outcome.h"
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
  std::optional<Place> place;        // the policy's Place, if the caller has it already
  bool keeps_footprint = false;
  bool is_for_copy = false;  // for `create_sandbox`: serves only `cordon cp`, then stops by itself
  // Called in the supervisor once a sandbox without a main command is live.
  std::function<void(const Plan& plan)> on_live;
  std::optional<std::string> options;  // encoded, and stored for a later `cordon move`
  // Shows what will cost money, and returns whether the user agrees. If unset, the answer is no.
  std::function<bool(const std::string& expense)> confirm;
  decltype(ProgressReporter::progress) progress;
};

struct RunResult {
  Plan plan;
  Outcome outcome;
  Usage usage;
  std::optional<TransferCounts> transferred;
  Incidents incidents;
  Footprint footprint;
  LogHead log;
  bool is_default = false;  // whether this is the workspace's default sandbox
  // All staged changes after the run (with --rm, those discarded), and whether the run added any.
  ChangeSet changes;
  bool changed = false;
};

// Throws if the plan costs money, and the user does not agree.
void confirm_expense(const Plan& plan, const RunRequest& request);

// Throws if the command could not be started, and then leaves no new state behind.
RunResult run_sandbox(const RunRequest& request, const Notify& notify);

// Starts a sandbox without a command, with its supervisor in the background, and returns its name.
// `at_end` is called in the supervisor's process when the sandbox has stopped.
std::string create_sandbox(const RunRequest& request, const Notify& notify,
                           const std::function<void(const RunResult& result)>& at_end);

// As create_sandbox, but this process becomes the supervisor.
void supervise_sandbox(const RunRequest& request, const Notify& notify,
                       const std::function<void(const RunResult& result)>& at_end,
                       const std::function<void(const std::string& name)>& on_detached);

// The plan that run_sandbox would follow. Changes nothing.
Plan explain_sandbox(const RunRequest& request);

// Does a backend's slow first-use setup, if it has any, so that the next run need not.
void prepare_sandbox(const RunRequest& request, const Notify& notify);

}  // namespace cordon
