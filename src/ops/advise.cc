#include "ops/advise.h"

#include <algorithm>

#include "backend/registry.h"
#include "plan/fit.h"
#include "plan/layers/starter_policy.h"
#include "policy/settings.h"

namespace cordon::ops {
namespace {

void weigh_risk(const plan::WorkFacts& facts, Advice& advice) {
  advice.risk = policy::Risk::low;
  const auto raise = [&](bool applies, policy::Risk risk, const char* reason) {
    if (!applies || risk < advice.risk) return;
    advice.risk = risk;
    advice.reasons.emplace_back(reason);
  };
  raise(!facts.is_trusted && facts.is_sensitive, policy::Risk::high,
        "untrusted code near sensitive data or money must not share your kernel");
  raise(facts.needs_compliance, policy::Risk::high,
        "an audit usually asks for a kernel or a machine of the workload's own");
  raise(!facts.is_trusted, policy::Risk::medium,
        "untrusted code needs separate processes, files and network");
  raise(facts.is_sensitive, policy::Risk::medium,
        "near sensitive data or money, even a mistake must not reach other processes");
  raise(facts.has_processes, policy::Risk::medium,
        "several processes need their own process table and sockets");
  raise(facts.needs_network, policy::Risk::medium,
        "only a private network can be limited to the hosts that you allow");
  raise(true, policy::Risk::low,
        "trusted code without a network needs only a guard against mistakes");
}

struct Candidate {
  plan::BackendSpec spec;
  std::optional<std::string> obstacle;
  const char* merit = nullptr;
};

// Prefers a backend that runs on this host, then one with a merit for this workload, then the
// fastest.
Candidate choose_backend(policy::Risk risk, const plan::WorkFacts& facts,
                         const plan::Place& place) {
  std::vector<Candidate> candidates;
  for (const backend::Backend* backend : backend::all_backends()) {
    const plan::BackendSpec spec = backend->spec();
    if (!spec.is_remote() && spec.risk() >= risk &&
        (!facts.is_portable || plan::can_run_image(spec, true)))
      candidates.push_back({spec, backend->obstacle(place, true), plan::merit_of(spec, facts)});
  }
  return std::ranges::min(candidates, {}, [](const Candidate& each) {
    return std::pair(each.obstacle.has_value(), each.merit == nullptr);
  });
}

std::string policy_for(const Advice& advice, const plan::WorkFacts& facts,
                       const plan::Place& place) {
  std::vector<policy::PolicyLine> lines = plan::starter_lines(place.workspace.path);
  const auto add = [&](std::string_view option, std::string_view value, const char* remark,
                       bool is_active) {
    lines.push_back({policy::assignment_of(option, std::string(value)), remark, is_active});
  };
  std::erase_if(lines, [&](const policy::PolicyLine& line) {
    return !facts.needs_network && std::string_view(line.assignment.setting->section) == "network";
  });
  for (policy::PolicyLine& line : lines) {
    const std::string_view option = line.assignment.option();
    if (option == "cache") line.is_active = false;  // it may hold other projects' packages
    line.is_active |=
        option == "ask" || (std::string_view(line.assignment.setting->section) == "limits" &&
                            !facts.is_trusted && !facts.is_heavy);
  }
  add("risk", policy::name_of(advice.risk), "a weaker backend is refused", true);
  add("backend", advice.backend, "", true);
  if (facts.is_portable)
    add("image", "debian:12", "the same tools everywhere, after `cordon image pull`", false);
  if (facts.is_heavy && advice.risk < policy::Risk::high) add("gpu", "true", "", false);
  if (facts.needs_compliance) add("trace", "true", "log each program that is run", true);
  return plan::starter_policy(lines);
}

}  // namespace

Advice advise(const plan::WorkFacts& facts, const plan::Place& place) {
  Advice advice;
  weigh_risk(facts, advice);
  const Candidate chosen = choose_backend(advice.risk, facts, place);
  advice.backend = chosen.spec.name;
  advice.obstacle = chosen.obstacle;
  advice.reasons.push_back(
      fmt::format("{} {}", advice.backend,
                  chosen.merit != nullptr ? chosen.merit : "is the fastest that meets this risk"));
  advice.exposed = plan::exposure_of(chosen.spec, facts);
  advice.policy = policy_for(advice, facts, place);
  return advice;
}

}  // namespace cordon::ops
