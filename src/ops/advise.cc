#include "ops/advise.h"

#include <algorithm>

#include "backend/registry.h"
#include "plan/layers/starter_policy.h"
#include "policy/settings.h"

namespace cordon {
namespace {

void weigh_risk(const WorkFacts& facts, Advice& advice) {
  advice.risk = Risk::low;
  const auto raise = [&](bool applies, Risk risk, const char* reason) {
    if (!applies || risk < advice.risk) return;
    advice.risk = risk;
    advice.reasons.emplace_back(reason);
  };
  raise(!facts.is_trusted && facts.is_sensitive, Risk::high,
        "untrusted code near sensitive data or money must not share your kernel");
  raise(facts.needs_compliance, Risk::high,
        "an audit usually asks for a kernel or a machine of the workload's own");
  raise(!facts.is_trusted, Risk::medium,
        "untrusted code needs separate processes, files and network");
  raise(facts.is_sensitive, Risk::medium,
        "near sensitive data or money, even a mistake must not reach other processes");
  raise(facts.has_processes, Risk::medium,
        "several processes need their own process table and sockets");
  raise(facts.needs_network, Risk::medium,
        "only a private network can be limited to the hosts that you allow");
  raise(true, Risk::low, "trusted code without a network needs only a guard against mistakes");
}

struct Candidate {
  Guarantees guarantees;
  std::optional<std::string> obstacle;
  const char* merit = nullptr;
};

const char* merit_of(const Guarantees& guarantees, const WorkFacts& facts) {
  if (facts.is_heavy) {
    return guarantees.view == FileView::mounts && !guarantees.shares_host && !guarantees.kernel
               ? "runs heavy work at the host's speed, and can pass a GPU"
               : nullptr;
  }
  if (facts.is_portable && guarantees.has_daemon)
    return "is a container engine, which other hosts are likely to have too";
  if (!facts.is_trusted && guarantees.emulates_kernel)
    return "keeps untrusted code from calling this machine's kernel";
  return nullptr;
}

// Prefers a backend that runs on this host, then one with a merit for this workload, then the
// fastest.
Candidate choose_backend(Risk risk, const WorkFacts& facts, const Place& place) {
  std::vector<Candidate> candidates;
  for (const Backend* backend : all_backends()) {
    const Guarantees guarantees = backend->guarantees();
    if (!guarantees.is_remote() && guarantees.risk() >= risk &&
        (!facts.is_portable || guarantees.view != FileView::rules))
      candidates.push_back(
          {guarantees, backend->obstacle(place, true), merit_of(guarantees, facts)});
  }
  return std::ranges::min(candidates, {}, [](const Candidate& each) {
    return std::pair(each.obstacle.has_value(), each.merit == nullptr);
  });
}

std::vector<std::string> exposure_of(const Guarantees& guarantees, const WorkFacts& facts) {
  std::vector<std::string> exposed;
  const auto note = [&](bool applies, const char* text) {
    if (applies) exposed.emplace_back(text);
  };
  note(!guarantees.has_other_kernel(), "this machine's kernel: a flaw in it is a way out");
  note(guarantees.emulates_kernel,
       "the few calls that the emulated kernel makes to this machine's");
  note(guarantees.kernel, "the virtual machine's monitor, and then the sandbox that it runs in");
  note(!guarantees.processes, "your other processes: the workload can tell that they exist");
  note(guarantees.has_daemon, "the engine, whose settings and flaws are beyond Cordon's reach");
  note(facts.is_heavy && !guarantees.kernel, "with --gpu, the GPU's driver");
  note(true, "the workspace: all that is not hidden can be read");
  note(facts.needs_network, "each allowed host: whatever can be read can be sent to it");
  note(facts.needs_network && facts.is_sensitive,
       "each secret's powers: its value is hidden, but it can be used at its host");
  note(true, "you, once you apply changes and run them outside");
  return exposed;
}

std::string policy_for(const Advice& advice, const WorkFacts& facts, const Place& place) {
  std::vector<PolicyLine> lines = starter_lines(place.workspace.path);
  const auto add = [&](std::string_view option, std::string_view value, const char* remark,
                       bool is_active) {
    lines.push_back({assignment_of(option, std::string(value)), remark, is_active});
  };
  std::erase_if(lines, [&](const PolicyLine& line) {
    return !facts.needs_network && std::string_view(line.assignment.setting->section) == "network";
  });
  for (PolicyLine& line : lines) {
    const std::string_view option = line.assignment.option();
    line.is_active |=
        option == "ask" || (std::string_view(line.assignment.setting->section) == "limits" &&
                            !facts.is_trusted && !facts.is_heavy);
  }
  add("risk", name_of(advice.risk), "a weaker backend is refused", true);
  add("backend", advice.backend, "", true);
  if (facts.is_portable)
    add("image", "debian:12", "the same tools everywhere, after `cordon image pull`", false);
  if (facts.is_heavy && advice.risk < Risk::high) add("gpu", "true", "", false);
  if (facts.needs_compliance) add("trace", "true", "log each program that is run", true);
  return starter_policy(lines);
}

}  // namespace

Advice advise(const WorkFacts& facts, const Place& place) {
  Advice advice;
  weigh_risk(facts, advice);
  const Candidate chosen = choose_backend(advice.risk, facts, place);
  advice.backend = chosen.guarantees.backend;
  advice.obstacle = chosen.obstacle;
  advice.reasons.push_back(
      fmt::format("{} {}", advice.backend,
                  chosen.merit != nullptr ? chosen.merit : "is the fastest that meets this risk"));
  advice.exposed = exposure_of(chosen.guarantees, facts);
  advice.policy = policy_for(advice, facts, place);
  return advice;
}

}  // namespace cordon
