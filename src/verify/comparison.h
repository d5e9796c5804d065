// Every check on every backend that runs here, and what each backend costs.
#pragma once

#include "verify/verify.h"
#include "workspace/ledger.h"

namespace cordon {

struct Comparison {
  struct Tried {
    VerifyResult result;
    StartCost cost;
  };
  struct LeftOut {
    std::string backend;
    std::string reason;
    bool is_broken = false;  // it starts, but its checks could not be run
  };

  std::vector<Tried> tried;
  std::vector<LeftOut> left_out;

  [[nodiscard]] bool has_failure() const;
};

// The policy's own backend does not count. One that the policy or the ceiling rules out is left
// out.
Comparison compare_backends(const Policy& policy, const std::vector<std::string>& groups,
                            const Notify& notify);

}  // namespace cordon
