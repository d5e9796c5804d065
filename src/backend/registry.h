// The table of backends, and the choice among them.
#pragma once

#include <span>
#include <string_view>

#include "backend/backend.h"
#include "plan/host/facts.h"

namespace cordon {

// Sorted by start-up time, fastest first.
std::span<const Backend* const> all_backends();

// Throws for an unknown name, with a list of the known backends.
const Backend& backend_named(std::string_view name);

// Throws if the policy has a backend option that no backend knows.
void check_backend_options(const Policy& policy);

// Chooses the backend that the policy names, or else the first one that meets the policy's risk
// level, supports its settings and runs on this host.
class BackendChoice {
 public:
  BackendChoice(const Policy& policy, const Place& place);

  // For a remote backend, the policy's image does not come from the local image store.
  [[nodiscard]] bool is_remote() const { return backend().guarantees().is_remote(); }

  // Makes the plan for the best remaining backend. Throws if none remains. `by_trying` is for a
  // caller that will start no sandbox: backends are probed instead, and one that the policy names
  // need not run on this host.
  Plan plan(const Facts& facts, bool by_trying = false);
  [[nodiscard]] const Backend& backend() const { return *remaining_.front(); }
  void rule_out(const std::string& reason);

 private:
  [[noreturn]] void refuse_named(const Unsupported& unsupported, const Facts& facts) const;
  [[noreturn]] void refuse_all() const;

  const Policy& policy_;
  std::vector<const Backend*> remaining_;
  std::vector<std::pair<std::string_view, std::string>> obstacles_;  // by backend
  std::string first_unsupported_;
  bool is_checked_ = false;
};

}  // namespace cordon
