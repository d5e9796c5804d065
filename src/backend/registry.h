// The table of backends, and the choice among them.
#pragma once

#include <span>
#include <string_view>

#include "backend/backend.h"
#include "plan/host/facts.h"

namespace cordon {

// The fastest to start comes first.
std::span<const Backend* const> all_backends();

// Throws, naming the ones there are.
const Backend& backend_named(std::string_view name);

// Throws on a key that no backend has.
void check_backend_options(const Policy& policy);

// The policy's own backend, or else the first that meets its risk, fits it and runs here.
class BackendChoice {
 public:
  BackendChoice(const Policy& policy, const Place& place);

  // Then an image is not one from the store.
  [[nodiscard]] bool is_far() const { return backend().guarantees().is_far(); }

  // The plan for the best one that is left. Throws if none is. `by_trying` is for a caller that
  // will start nothing, and then a named backend need not run here.
  Plan plan(const Facts& facts, bool by_trying = false);
  [[nodiscard]] const Backend& backend() const { return *left_.front(); }
  void rule_out(const std::string& reason);

 private:
  [[noreturn]] void refuse_named(const Unsupported& lack, const Facts& facts) const;
  [[noreturn]] void refuse_all() const;

  const Policy& policy_;
  std::vector<const Backend*> left_;
  std::vector<std::pair<std::string_view, std::string>> obstacles_;  // by backend
  std::string first_lack_;
  bool is_checked_ = false;
};

}  // namespace cordon
