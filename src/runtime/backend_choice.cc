#include "runtime/backend_choice.h"

#include <algorithm>
#include "backend/registry.h"
#include "base/text.h"
#include "sys/debug_log.h"

namespace cordon {
namespace {

using Obstacles = decltype(Facts::refused_backends);

std::string describe_obstacles(const Obstacles& obstacles, const Policy& policy) {
  const auto& [first, reason] = obstacles.front();
  std::string text = fmt::format("the {} backend cannot run here: {}", first, reason);
  for (const auto& [name, other] : std::span(obstacles).subspan(1)) {
    if (other != reason) text += fmt::format(". Nor can {}: {}", name, other);
  }
  if (!policy.backend && !policy.risk) text += ". For trusted code without a network, --risk low needs no namespace";
  return text;
}

}  // namespace

BackendChoice::BackendChoice(const Policy& policy, const Place& place) : policy_(policy) {
  check_backend_options(policy);
  if (policy.backend) {
    candidates_ = {&backend_named(*policy.backend).variant(place)};
    return;
  }
  for (const Backend* backend : all_backends()) {
    const BackendSpec spec = backend->spec();
    if (!spec.is_remote() && spec.risk() >= policy.risk.value_or(Risk::medium)) candidates_.push_back(backend);
  }
}

Plan BackendChoice::plan(const Facts& facts, bool by_trying) const {
  Obstacles obstacles;
  std::string first_unsupported;
  for (const Backend* backend : candidates_) {
    const BackendSpec spec = backend->spec();
    const auto refused = std::ranges::find(facts.refused_backends, spec.name, &Obstacles::value_type::first);
    if (refused != facts.refused_backends.end()) {
      obstacles.push_back(*refused);
      continue;
    }
    Plan plan;
    try {
      plan = make_plan(policy_, facts, spec);
    } catch (const Unsupported& unsupported) {
      const std::string reason = fmt::format("the {} backend {}", spec.name, unsupported.what());
      debug("{}", reason);
      if (policy_.backend) refuse_named(reason, facts);
      if (first_unsupported.empty()) first_unsupported = reason;
      continue;
    }
    if (const auto obstacle = by_trying && policy_.backend ? std::nullopt : backend->obstacle(facts.place, by_trying)) {
      debug("the {} backend cannot run here: {}", spec.name, *obstacle);
      obstacles.emplace_back(spec.name, *obstacle);
      continue;
    }
    backend->complete(plan);
    if (!obstacles.empty())
      plan.notices.push_back(fmt::format("using the {} backend, as {} cannot run here; `cordon doctor` says why", spec.name, obstacles.front().first));
    debug("planned for the {} backend: {} mounts, workspace by {}", spec.name, plan.mounts.size(), name_of(plan.strategy));
    return plan;
  }
  throw Error(obstacles.empty() ? first_unsupported : describe_obstacles(obstacles, policy_));
}

const Backend& BackendChoice::backend_of(const Plan& plan) const {
  return **std::ranges::find(candidates_, plan.backend.name, [](const Backend* each) { return each->spec().name; });
}

void BackendChoice::refuse_named(const std::string& reason, const Facts& facts) const {
  std::vector<std::string> able;
  for (const Backend* other : all_backends()) {
    // Without the image's facts, a local backend's plan would say nothing.
    if (other->spec().is_remote() || (policy_.image && !facts.image)) continue;
    try {
      able.emplace_back(make_plan(policy_, facts, other->spec()).backend.name);
    } catch (const Error&) {
      continue;
    }
  }
  fail("{}{}", reason, able.empty() ? "" : "; these could run it: " + join_strings(able, ", "));
}

}  // namespace cordon
