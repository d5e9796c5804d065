// Makes a policy follow variables such as ANTHROPIC_BASE_URL, as its `endpoint` settings describe.
// The URL's host gets an allow rule and the replaced hosts' secrets, and those hosts are denied.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "plan/layers/ceiling.h"

namespace cordon::plan {

class Endpoints {
 public:
  // `policy` has all of its layers, and `forbidden` is what the ceiling left out of them. Throws if
  // a variable is set and cannot be followed.
  Endpoints(const Ceiling& ceiling, const Place& place, const policy::Policy& policy,
            const std::vector<policy::Assignment>& forbidden);

  // Grants that the ceiling does not admit are added to `forbidden`. The replaced hosts stay
  // denied.
  void apply(policy::Policy& policy, std::vector<policy::Assignment>& forbidden) const;

  // Call once the secrets are resolved. Throws if an endpoint was given with a key of its own, but
  // would receive the caller's key instead.
  void check_secrets(const policy::Policy& policy) const;

 private:
  struct Value {
    std::string text;
    std::string untrusted_file;  // the source file, if a clone or a workload may have written it
  };

  // An endpoint whose variable is set.
  struct Redirect {
    policy::Assignment setting;
    policy::ApiEndpoint endpoint;
    std::string variable;                   // the name used in messages
    std::string url;                        // as the sandbox gets it; may be empty
    std::optional<policy::Destination> to;  // if empty, the hosts are denied and nothing is granted
    std::string notice;

    [[nodiscard]] bool replaces(const policy::HostPattern& target,
                                const policy::Assignment& source) const;
  };

  void read_variables(const policy::Policy& policy, const Place& place);
  [[nodiscard]] Value value_of(const std::string& name) const;
  [[nodiscard]] std::optional<Redirect> resolve(const policy::Assignment& setting,
                                                const policy::Policy& policy) const;
  void replace_rules(policy::Policy& policy, std::vector<policy::Assignment>& forbidden) const;
  void move_secrets(policy::Policy& policy, std::vector<policy::Assignment>& forbidden) const;
  void pass_urls(policy::Policy& policy) const;

  const Ceiling& ceiling_;
  std::map<std::string, std::string> given_;  // by --env, or by a file that no workload can write
  std::map<std::string, Value> untrusted_;
  std::vector<Redirect> redirects_;
};

}  // namespace cordon::plan
