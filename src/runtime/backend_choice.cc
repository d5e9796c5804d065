#include "runtime/backend_choice.h"

#include <algorithm>

#include "backend/registry.h"
#include "base/text.h"
#include "sys/debug_log.h"

namespace cordon::runtime {
namespace {

using Obstacles = decltype(plan::Facts::refused_backends);

std::string describe_obstacles(const Obstacles& obstacles, const policy::Policy& policy) {
  const auto& [first, reason] = obstacles.front();
  std::string text = fmt::format("the {} backend cannot run here: {}", first, reason);
  for (const auto& [name, other] : std::span(obstacles).subspan(1)) {
    if (other != reason) text += fmt::format(". Nor can {}: {}", name, other);
  }
  if (!policy.backend && !policy.risk)
    text += ". For trusted code without a network, --risk low needs no namespace";
  return text;
}

}  // namespace

BackendChoice::BackendChoice(const policy::Policy& policy, const plan::Place& place)
    : policy_(policy) {
  backend::check_backend_options(policy);
  if (policy.backend) {
    candidates_ = {&backend::backend_named(*policy.backend).variant(place)};
    return;
  }
  for (const backend::Backend* backend : backend::all_backends()) {
    const plan::BackendSpec spec = backend->spec();
    if (policy.engine && !spec.guarantees.own_kernel) continue;
    if (!spec.is_remote() && spec.risk() >= policy.risk.value_or(policy::Risk::medium))
      candidates_.push_back(backend);
  }
}

plan::Plan BackendChoice::plan(const plan::Facts& facts, bool by_trying) const {
  Obstacles obstacles;
  std::string first_unsupported;
  for (const backend::Backend* backend : candidates_) {
    const plan::BackendSpec spec = backend->spec();
    const auto refused =
        std::ranges::find(facts.refused_backends, spec.name, &Obstacles::value_type::first);
    if (refused != facts.refused_backends.end()) {
      obstacles.push_back(*refused);
      continue;
    }
    plan::Plan plan;
    try {
      plan = plan::make_plan(policy_, facts, spec);
    } catch (const plan::Unsupported& unsupported) {
      const std::string reason = fmt::format("the {} backend {}", spec.name, unsupported.what());
      debug("{}", reason);
      if (policy_.backend) refuse_named(reason, facts);
      if (first_unsupported.empty()) first_unsupported = reason;
      continue;
    }
    if (const auto obstacle = by_trying && policy_.backend
                                  ? std::nullopt
                                  : backend->obstacle(facts.place, by_trying)) {
      debug("the {} backend cannot run here: {}", spec.name, *obstacle);
      obstacles.emplace_back(spec.name, *obstacle);
      continue;
    }
    backend->complete(plan);
    if (!obstacles.empty())
      plan.notices.push_back(
          fmt::format("using the {} backend, as {} cannot run here; `cordon doctor` says why",
                      spec.name, obstacles.front().first));
    debug("planned for the {} backend: {} mounts, workspace by {}", spec.name, plan.mounts.size(),
          plan::name_of(plan.strategy));
    return plan;
  }
  throw Error(obstacles.empty() ? first_unsupported : describe_obstacles(obstacles, policy_));
}

const backend::Backend& BackendChoice::backend_of(const plan::Plan& plan) const {
  return **std::ranges::find(candidates_, plan.backend.name,
                             [](const backend::Backend* each) { return each->spec().name; });
}

void BackendChoice::refuse_named(const std::string& reason, const plan::Facts& facts) const {
  std::vector<std::string> able;
  for (const backend::Backend* other : backend::all_backends()) {
    // Without the image's facts, a local backend's plan would say nothing.
    if (other->spec().is_remote() || (policy_.image && !facts.image)) continue;
    try {
      able.emplace_back(plan::make_plan(policy_, facts, other->spec()).backend.name);
    } catch (const Error&) {
      continue;
    }
  }
  fail("{}{}", reason, able.empty() ? "" : "; these could run it: " + join_strings(able, ", "));
}

}  // namespace cordon::runtime
