// The request by which the server asks the fork server for the policy of one API key.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

namespace cordon::protocol {

// A key's part of the keys file, as far as it concerns policies.
struct KeyRestrictions {
  struct Value {
    std::string option;
    std::string value;
    static auto fields(auto& self) { return std::tie(self.option, self.value); }
  };

  std::string key;  // its name
  std::vector<Value> values;
  std::vector<std::string> options;  // every option that it sets, even to an empty list
  static auto fields(auto& self) { return std::tie(self.key, self.values, self.options); }
};

struct RestrictedPolicy {
  std::string policy;                           // the name by which the fork server knows it
  uint64_t milliseconds = 0;                    // its --timeout, or 0
  std::vector<KeyRestrictions::Value> refused;  // left out, because they would widen the policy
  static auto fields(auto& self) { return std::tie(self.policy, self.milliseconds, self.refused); }
};

namespace fork_request {

// Fails if no sandbox could start under the result.
struct Restrict {
  using Answer = RestrictedPolicy;
  std::string policy;
  KeyRestrictions restrictions;
  static auto fields(auto& self) { return std::tie(self.policy, self.restrictions); }
};

}  // namespace fork_request
}  // namespace cordon::protocol
