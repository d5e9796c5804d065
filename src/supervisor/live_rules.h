// A live sandbox's network rules, which the user may add to.
#pragma once

#include <string>
#include <vector>

#include "plan/host/place.h"
#include "plan/layers/ceiling.h"
#include "plan/plan.h"
#include "protocol/control.h"
#include "protocol/gateway_setup.h"

namespace cordon::supervisor {

class LiveRules {
 public:
  struct Change {
    policy::NetworkPolicy policy;
    protocol::GatewayRules rules;
    std::vector<std::string> remarks;
    std::vector<policy::Seed> settings;  // of a preset's clients, for the private home
  };

  LiveRules(const policy::Policy& policy, const plan::Place& place)
      : initial_(policy), place_(place) {}

  [[nodiscard]] const plan::Ceiling& ceiling() const { return ceiling_; }
  // Returns the rules with `rule` added. Throws if `rule` is invalid or cannot work in this
  // sandbox.
  [[nodiscard]] Change with(const policy::Assignment& rule, const plan::Plan& plan) const;
  void adopt(const policy::Assignment& rule, policy::NetworkPolicy policy);

  // Throws if `port`, a --publish, is invalid or cannot work in this sandbox.
  [[nodiscard]] policy::Publication check_publication(const policy::Assignment& port,
                                                      const plan::Plan& plan,
                                                      const policy::NetworkAccess& access) const;
  void adopt_publication(const policy::Assignment& port);

  [[nodiscard]] const std::vector<std::string>& added() const { return added_; }
  [[nodiscard]] reply::WholePolicy whole() const;

 private:
  const policy::Policy& initial_;
  const plan::Place& place_;
  plan::Ceiling ceiling_{initial_.ceiling, place_};
  std::optional<policy::NetworkPolicy> changed_;
  std::vector<std::string> added_;
  std::vector<policy::Assignment> assigned_;  // the same rules as `added_`, and the ports
};

// The result never allows more than `access` does.
policy::NetworkAccess narrowed(policy::NetworkAccess access,
                               const control_request::Narrow& narrowing);
// Throws if the narrowing lists a host that `access` does not allow, or that the narrowing itself
// denies.
void check_within(const policy::NetworkAccess& access, const control_request::Narrow& narrowing);

}  // namespace cordon::supervisor
