#include "sandbox/live_rules.h"

#include <algorithm>

#include "plan/ceiling.h"
#include "plan/facts.h"
#include "sys/error.h"

namespace cordon {

bool LiveRules::is_under_ceiling(const Assignment& rule) const {
  return Ceiling(first_.ceiling, place_).admits(rule);
}

LiveRules::Change LiveRules::with(const Assignment& rule, const Plan& plan) const {
  Policy next{.network = changed_.value_or(first_.network)};
  next.assign(rule);
  if (!is_under_ceiling(rule)) fail("{} forbids {}", kCeilingFile, rule.text());
  if (next.network.mode == NetworkMode::none)
    fail("the sandbox's policy has --network none, which overrides every rule");
  if (next.network.may_open_tls() && !first_.network.may_open_tls()) {
    fail(
        "with this rule the gateway would open TLS, for a secret or a method or path rule, and the "
        "sandbox trusts no CA for that; start it again with {}",
        rule.text());
  }
  Plan planned;
  plan_network(next, {.network = gather_network_facts(next.network, place_)}, planned);
  std::erase_if(planned.notices, [&](const std::string& notice) {
    return std::ranges::count(plan.notices, notice) > 0;
  });
  // The guest opens these at the start only.
  planned.network.access.host_ports = plan.network.access.host_ports;
  return {std::move(next.network),
          {std::move(planned.network.access), std::move(planned.network.upstream)},
          std::move(planned.notices)};
}

void LiveRules::adopt(const Assignment& rule, NetworkPolicy policy) {
  changed_ = std::move(policy);
  added_.push_back(rule.text());
}

}  // namespace cordon
