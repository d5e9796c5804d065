// The checks. Each function makes the decoys that its checks need, and aims the probe at them.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "protocol/outcome.h"
#include "plan/plan.h"
#include "verify/decoys.h"

namespace cordon {

struct Scene {
  const Policy& asked;  // as the user gave it
  const Plan& plan;     // the sandbox's, in a control too
  Decoys& decoys;
  const Limits& limits;  // that this round tries; the plan may have a backend's own too
  bool is_control = false;
};

struct ProbeAction {
  std::string verb;
  std::string target;
  std::string extra;
};

// Asked after the run: whether the action of the check with this id reached the host's side.
using Witness = std::function<bool(const std::string& id)>;

struct Trial {
  enum class Promise {
    refusal,   // the action does not work, and leaves no trace
    no_trace,  // it may seem to work
    success,   // it works and arrives, so the refusals beside it mean something
  };

  std::string id;
  std::string tried;
  ProbeAction action;
  Witness left_trace;
  std::string waiver;  // why it is not promised; empty if it is
  Promise promise = Promise::refusal;
  std::optional<Outcome::Kind> ending;  // how the run must end
};

using Trials = std::vector<Trial>;

Trials file_trials(const Scene& scene);
Trials process_trials(const Scene& scene);
Trials kernel_trials(const Scene& scene);
Trials privilege_trials(const Scene& scene);
Trials call_trials(const Scene& scene);
Trials terminal_trials(const Scene& scene);
// One, for the limit that the plan has.
Trials limit_trials(const Scene& scene);

Trials socket_trials(const Scene& scene);
// These two need the rules that `add_decoy_rules` adds.
Trials gateway_trials(const Scene& scene);
Trials secret_trials(const Scene& scene);
void add_decoy_rules(const Decoys& decoys, Policy& whole);

Witness heard_by(const DecoyServers& servers);

// Why `path` may be read, or with `to_write` written; empty if it may not.
std::string waiver_if_shown(const Plan& plan, const std::string& path, bool to_write = false);
// Why a host's socket in a shown folder can be connected to; empty if it cannot.
std::string waiver_for_sockets(const Plan& plan);

}  // namespace cordon
