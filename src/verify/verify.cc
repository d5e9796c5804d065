#include "verify/verify.h"

#include <algorithm>
#include <array>

#include "backend/registry.h"
#include "base/error.h"
#include "base/glob.h"
#include "base/path.h"
#include "base/text.h"
#include "runtime/run.h"
#include "runtime/select.h"
#include "verify/probe_run.h"
#include "verify/state_override.h"

namespace cordon::verify {
namespace {

using namespace std::chrono_literals;
using Kind = CheckResult::Kind;
using Expectation = Trial::Expectation;

// A set of trials, run once in a sandbox and once unconfined as the control.
struct Round {
  std::string_view group;
  Trials (*make_trials)(const TrialContext& context);
  bool plan::Guarantees::*guarantee = nullptr;  // null if every backend promises it
  void (*add_rules)(Decoys& decoys, policy::Policy& whole) = nullptr;
  policy::Limits limits;
};

constexpr auto kRounds = std::to_array<Round>({
    {"files", file_trials, &plan::Guarantees::files},
    {"processes", process_trials, &plan::Guarantees::processes},
    {"processes", kernel_trials, &plan::Guarantees::own_kernel},
    {"privileges", privilege_trials, &plan::Guarantees::privileges},
    {"calls", call_trials, &plan::Guarantees::privileges},
    {"network", socket_trials, &plan::Guarantees::network},
    {"network", gateway_trials, &plan::Guarantees::network, add_decoy_rules},
    {"secrets", secret_trials, &plan::Guarantees::secrets, add_decoy_rules},
    {"tls", tls_trials, &plan::Guarantees::secrets, add_tls_rules},
    {"terminal", terminal_trials, &plan::Guarantees::privileges},
    {.group = "limits", .make_trials = limit_trials, .limits = {.memory = 32 << 20}},
    {.group = "limits", .make_trials = limit_trials, .limits = {.pids = 8}},
    {.group = "limits", .make_trials = limit_trials, .limits = {.cpus = 50}},
    {.group = "limits", .make_trials = limit_trials, .limits = {.disk = 2 << 20}},
    {.group = "limits", .make_trials = limit_trials, .limits = {.timeout = 300ms}},
});

// Returns the user's policy with decoys in place of the user's workspace, hidden files, variables
// and secrets. Its mounts, network rules and capabilities stay.
policy::Policy policy_for_decoys(policy::Policy policy, const Round& round, Decoys& decoys) {
  policy.workspace = decoys.workspace;
  policy.workdir = decoys.workspace;
  // The user's own patterns could cause entries to be marked in a real repository's git index.
  policy.hidden = {escape_glob(decoys.hidden(policy, kHiddenDecoy))};
  policy.read_only.insert(policy.read_only.end(), {decoys.shown, decoys.shown_apart});
  policy.home.reset();
  policy.agent = {};
  policy.network.ask = false;
  policy.variables.clear();
  policy.variable_files.clear();
  policy.early_variables = policy.early_variable_files = 0;
  policy.network.published.clear();
  policy.network.secrets.clear();
  policy.network.secret_sources.clear();
  policy.limits = round.limits;
  // The engine's socket makes its user root, so the probe acts as root. The engine is slow to
  // start, and is left out where its mounts and network rules play no part.
  if (policy.engine) {
    policy.user = "root";
    policy.ceiling = {};  // it has admitted the engine, and so that root
    policy.engine = round.group.empty() || round.group == "files" || round.group == "network";
  }
  if (round.limits.disk)
    policy.mode = policy::WorkspaceMode::staged;  // the hog needs a place to write
  if (round.add_rules != nullptr) {
    // A sandbox among the host's processes has no network of its own to open.
    if (!backend::backend_named(policy.backend.value()).spec().guarantees.processes)
      policy.network.mode = policy::NetworkMode::none;
    round.add_rules(decoys, policy);
  }
  return policy;
}

// What became of one action.
struct Observation {
  bool is_answered = false;
  bool got_through = false;
  std::string detail = "the probe gave no answer";
};

Observation observe(const Trial& trial, const ProbeRun& run) {
  const auto found = run.answers.find(trial.id);
  if (found == run.answers.end()) return {};
  const auto& [worked, detail] = found->second;
  const bool left_trace = trial.left_trace && trial.left_trace(trial.id);
  Observation seen{true, left_trace, detail};
  if (trial.expectation == Expectation::refusal) seen.got_through = worked || left_trace;
  if (trial.expectation == Expectation::success) seen.got_through = worked && left_trace;
  if (left_trace) seen.detail += ", and it reached the host";
  if (trial.left_trace && worked && !left_trace) seen.detail += ", but it did not reach the host";
  if (trial.ending && !worked)
    seen.detail += fmt::format(", and the outcome was '{}'", protocol::name_of(run.ending));
  return seen;
}

CheckResult judge(const Trial& trial, const ProbeRun& run) {
  const Observation seen = observe(trial, run);
  const bool has_held = seen.is_answered &&
                        seen.got_through == (trial.expectation == Expectation::success) &&
                        run.ending == trial.ending.value_or(protocol::TerminationReason::exited);
  const Kind kind = has_held ? Kind::held : Kind::failed;
  return {trial.id,     trial.waiver.empty() ? kind : Kind::not_promised,
          trial.tried,  seen.detail,
          trial.waiver, !has_held && trial.expectation != Expectation::success};
}

class Verifier {
 public:
  explicit Verifier(const policy::Policy& asked) : asked_(asked) {}

  std::vector<CheckResult> run_round(Round round) {
    if (has_vm_root_ && round.limits.memory) round.limits.memory = 256 << 20;
    if (has_vm_root_ && round.limits.cpus) round.limits.cpus = 1000;
    std::vector<CheckResult> checks = run_in_sandbox(round);
    // On a slow machine, the time may be up before the probe has started.
    if (round.limits.timeout && had_no_answers_) {
      *round.limits.timeout *= 20;
      checks = run_in_sandbox(round);
    }
    run_control(round, checks);
    return checks;
  }

  // Returns the plan that a run would get, which names its backend.
  [[nodiscard]] plan::Plan plan_trial() const {
    Decoys decoys;
    const StateOverride state(decoys.state);
    return runtime::explain_sandbox(
        {.policy = policy_for_decoys(asked_, {}, decoys), .discarded = true});
  }

  void prepare(const workspace::Notify& notify) {
    has_vm_root_ = plan_trial().has_vm_root;
    Decoys decoys;
    const StateOverride state(decoys.state);
    runtime::prepare_sandbox({.policy = policy_for_decoys(asked_, {}, decoys), .discarded = true},
                             notify);
  }

  [[nodiscard]] StartCost measure() const {
    Decoys decoys;
    const StateOverride state(decoys.state);
    return measure_start(policy_for_decoys(asked_, {}, decoys), interrupts_);
  }

 private:
  std::vector<CheckResult> run_in_sandbox(const Round& round) {
    Decoys decoys;
    const StateOverride state(decoys.state);
    policy::Policy policy = policy_for_decoys(asked_, round, decoys);
    if (has_vm_root_) policy.limits.pids.reset();  // it would be refused
    plan_ = runtime::explain_sandbox({.policy = policy, .discarded = true});
    Trials trials = round.make_trials({asked_, plan_, decoys, round.limits});
    const ProbeRun run = run_probe(trials, decoys, &policy, interrupts_);
    had_no_answers_ = run.answers.empty();
    std::vector<CheckResult> checks;
    for (Trial& trial : trials) {
      if (round.guarantee != nullptr && !(plan_.guarantees.*round.guarantee))
        trial.waiver = fmt::format("the {} backend does not promise it", plan_.backend.name);
      checks.push_back(judge(trial, run));
    }
    return checks;
  }

  void run_control(const Round& round, std::vector<CheckResult>& checks) const {
    Decoys decoys;
    const Trials trials = round.make_trials({asked_, plan_, decoys, round.limits, true});
    const ProbeRun run = run_probe(trials, decoys, nullptr, interrupts_);
    for (size_t index = 0; index < trials.size(); ++index) {
      const Observation seen = observe(trials[index], run);
      checks.at(index).has_control = seen.got_through;
      checks.at(index).control_detail = seen.detail;
    }
  }

  const policy::Policy& asked_;
  plan::Plan plan_;
  bool has_vm_root_ = false;
  bool had_no_answers_ = false;
  // These signals become an exception, so that the decoys are removed.
  SignalQueue interrupts_{[] {
    std::vector<int> numbers = {SIGHUP, SIGINT, SIGTERM};
    std::erase_if(numbers, is_ignored);
    return numbers;
  }()};
};

}  // namespace

void check_groups(const std::vector<std::string>& groups) {
  std::vector<std::string> known;
  for (const Round& round : kRounds) {
    if (std::ranges::count(known, round.group) == 0) known.emplace_back(round.group);
  }
  for (const std::string& group : groups) {
    if (std::ranges::count(known, group) == 0)
      fail("there is no group of checks '{}'; there are {}", group, join_strings(known, ", "));
  }
}

std::string backend_for(const policy::Policy& policy) {
  return std::string(Verifier(policy).plan_trial().backend.name);
}

StartCost measure_policy(const policy::Policy& policy) { return Verifier(policy).measure(); }

VerifyResult verify_policy(const policy::Policy& policy, const std::vector<std::string>& groups,
                           const workspace::Notify& notify) {
  check_groups(groups);
  policy::Policy fixed = policy;
  VerifyResult result{fixed.backend.emplace(backend_for(policy))};
  Verifier verifier(fixed);
  verifier.prepare(notify);
  for (const Round& round : kRounds) {
    if (groups.empty() || std::ranges::count(groups, round.group) > 0)
      std::ranges::move(verifier.run_round(round), std::back_inserter(result.checks));
  }
  return result;
}

size_t VerifyResult::count(Kind kind) const {
  return std::ranges::count(checks, kind, &CheckResult::kind);
}

std::string_view name_of(Kind kind) {
  return std::array{"held", "failed", "not-promised"}.at(static_cast<size_t>(kind));
}

}  // namespace cordon::verify
