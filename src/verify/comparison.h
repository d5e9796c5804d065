// Runs every check on every backend that works on this host, and measures each backend's cost.
#pragma once

#include "verify/verify.h"
#include "workspace/ledger.h"

namespace cordon::verify {

struct Comparison {
  struct Tried {
    VerifyResult result;
    StartCost cost;
  };
  struct LeftOut {
    std::string backend;
    std::string reason;
    bool is_broken = false;  // the backend starts, but its checks could not be run
  };

  std::vector<Tried> tried;
  std::vector<LeftOut> left_out;

  [[nodiscard]] bool has_failure() const;
};

// Ignores the policy's choice of backend. A backend that the policy or the ceiling rules out goes
// in `left_out`.
Comparison compare_backends(const policy::Policy& policy, const std::vector<std::string>& groups,
                            const workspace::Notify& notify);

}  // namespace cordon::verify
