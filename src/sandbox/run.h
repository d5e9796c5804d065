// One command in a sandbox, from choosing the sandbox to what it changed.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plan/plan.h"
#include "policy/sandbox_name.h"
#include "sandbox/incidents.h"
#include "sandbox/outcome.h"
#include "sandbox/terminal.h"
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
};

struct RunResult {
  Plan plan;
  Outcome outcome;
  Usage usage;
  Incidents incidents;
  bool is_default = false;  // commands find the sandbox without its name
  // All that the sandbox holds after the run, or for --rm held, and whether the run added to it.
  ChangeSet changes;
  bool changed = false;
};

// Throws if the command could not be started, and leaves nothing new behind then.
RunResult run_sandbox(const RunRequest& request, const Notify& notify);

// The plan that run_sandbox would follow. Changes nothing.
Plan explain_sandbox(const RunRequest& request);

}  // namespace cordon
