// The checks of `cordon verify`. Each function creates the decoys that its checks need, and returns
// the probe's actions against them.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "plan/plan.h"
#include "protocol/outcome.h"
#include "verify/decoys.h"

namespace cordon::verify {

struct TrialContext {
  const policy::Policy& asked;  // as the user gave it
  const plan::Plan& plan;       // the sandbox's plan, also in a control run
  Decoys& decoys;
  const policy::Limits& limits;  // the limits under test; the plan may add the backend's own
  bool is_control = false;
};

struct ProbeAction {
  std::string verb;
  std::string target;
  std::string extra;
};

// Called after the run. Returns whether the action of the check `id` had an effect on the host.
using Witness = std::function<bool(const std::string& id)>;

// One check: an action for the probe, and the result that is expected.
struct Trial {
  enum class Expectation {
    refusal,   // the action fails and has no effect on the host
    no_trace,  // the action may seem to work, but has no effect on the host
    success,   // the action works and arrives, which shows that nearby refusals are real
  };

  std::string id;
  std::string tried;
  ProbeAction action;
  Witness left_trace;
  std::string waiver;  // why the guard is not promised; empty if it is
  Expectation expectation = Expectation::refusal;
  std::optional<protocol::TerminationReason> ending;  // how the run must end
};

using Trials = std::vector<Trial>;

Trials file_trials(const TrialContext& context);
Trials process_trials(const TrialContext& context);
Trials kernel_trials(const TrialContext& context);
Trials privilege_trials(const TrialContext& context);
Trials call_trials(const TrialContext& context);
Trials terminal_trials(const TrialContext& context);
// Returns one trial, for the limit in `context.limits`.
Trials limit_trials(const TrialContext& context);

Trials socket_trials(const TrialContext& context);
// These two need the rules that `add_decoy_rules` adds.
Trials gateway_trials(const TrialContext& context);
Trials secret_trials(const TrialContext& context);
void add_decoy_rules(Decoys& decoys, policy::Policy& whole);
// Needs the rules that `add_tls_rules` adds.
Trials tls_trials(const TrialContext& context);
void add_tls_rules(Decoys& decoys, policy::Policy& whole);

Witness received_by(const DecoyServers& servers);

// Returns why the policy lets `path` be read, or with `to_write` written; empty if it does not.
std::string waiver_if_shown(const plan::Plan& plan, const std::string& path, bool to_write = false);
// Returns why the sandbox can connect to a host's Unix socket in a mounted directory; empty if it
// cannot.
std::string waiver_for_sockets(const plan::Plan& plan);

}  // namespace cordon::verify
