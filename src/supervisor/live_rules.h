// A live sandbox's network rules, which the user may add to.
#pragma once

#include <string>
#include <vector>

#include "plan/host/place.h"
#include "plan/layers/ceiling.h"
#include "plan/plan.h"
#include "protocol/control.h"
#include "protocol/gateway_setup.h"

namespace cordon {

class LiveRules {
 public:
  struct Change {
    NetworkPolicy policy;
    GatewayRules rules;
    std::vector<std::string> remarks;
  };

  LiveRules(const Policy& policy, const Place& place) : initial_(policy), place_(place) {}

  [[nodiscard]] const Ceiling& ceiling() const { return ceiling_; }
  // Returns the rules with `rule` added. Throws if `rule` is invalid or cannot work in this
  // sandbox.
  [[nodiscard]] Change with(const Assignment& rule, const Plan& plan) const;
  void adopt(const Assignment& rule, NetworkPolicy policy);

  [[nodiscard]] const std::vector<std::string>& added() const { return added_; }
  [[nodiscard]] reply::WholePolicy whole() const;

 private:
  const Policy& initial_;
  const Place& place_;
  Ceiling ceiling_{initial_.ceiling, place_};
  std::optional<NetworkPolicy> changed_;
  std::vector<std::string> added_;
  std::vector<Assignment> assigned_;  // the same rules as `added_`
};

// The result never allows more than `access` does.
NetworkAccess narrowed(NetworkAccess access, const control_request::Narrow& narrowing);
// Throws if the narrowing lists a host that `access` does not allow, or that the narrowing itself
// denies.
void check_within(const NetworkAccess& access, const control_request::Narrow& narrowing);

}  // namespace cordon
