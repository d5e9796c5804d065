// Chooses the backend for a policy, and plans for it.
#pragma once

#include <vector>

#include "backend/backend.h"
#include "plan/host/facts.h"

namespace cordon::runtime {

// The policy's own backend, or else the first that meets its risk, fits it and runs here.
class BackendChoice {
 public:
  // Throws for an unknown backend or --backend-option.
  BackendChoice(const policy::Policy& policy, const plan::Place& place);

  // An image is then not one from the local store.
  [[nodiscard]] bool is_remote() const { return candidates_.front()->spec().is_remote(); }

  // The plan for the best backend that `facts` has not ruled out. Throws if there is none.
  // `by_trying` is for a caller that will start nothing: a backend that is chosen automatically is
  // then tried out, and one that the policy names need not run here.
  [[nodiscard]] plan::Plan plan(const plan::Facts& facts, bool by_trying = false) const;
  [[nodiscard]] const backend::Backend& backend_of(const plan::Plan& plan) const;

 private:
  [[noreturn]] void refuse_named(const std::string& reason, const plan::Facts& facts) const;

  const policy::Policy& policy_;
  std::vector<const backend::Backend*> candidates_;
};

}  // namespace cordon::runtime
