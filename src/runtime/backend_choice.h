// Chooses the backend for a policy, and plans for it.
#pragma once

#include <vector>
#include "backend/backend.h"
#include "plan/host/facts.h"

namespace cordon {

// The policy's own backend, or else the first that meets its risk, fits it and runs here.
class BackendChoice {
 public:
  // Throws for an unknown backend or --backend-option.
  BackendChoice(const Policy& policy, const Place& place);

  // An image is then not one from the local store.
  [[nodiscard]] bool is_remote() const { return candidates_.front()->spec().is_remote(); }

  // The plan for the best backend that `facts` has not ruled out. Throws if there is none.
  // `by_trying` is for a caller that will start nothing: a backend that is chosen automatically is
  // then tried out, and one that the policy names need not run here.
  [[nodiscard]] Plan plan(const Facts& facts, bool by_trying = false) const;
  [[nodiscard]] const Backend& backend_of(const Plan& plan) const;

 private:
  [[noreturn]] void refuse_named(const std::string& reason, const Facts& facts) const;

  const Policy& policy_;
  std::vector<const Backend*> candidates_;
};

}  // namespace cordon
