// Proof that each guard holds: harmless actions against decoys, with and without a sandbox.
#pragma once

#include <string>
#include <vector>

#include "policy/policy.h"
#include "verify/start_cost.h"
#include "workspace/ledger.h"

namespace cordon::verify {

struct CheckResult {
  enum class Kind { held, failed, not_promised };

  std::string id;
  Kind kind = Kind::failed;
  std::string tried;
  std::string detail;  // what happened in the sandbox
  std::string reason;  // why the guard is not promised
  bool got_through = false;
  // Whether the action worked without the sandbox. If not, the host refuses it too.
  bool has_control = false;
  std::string control_detail;
};

struct VerifyResult {
  std::string backend;
  std::vector<CheckResult> checks;

  [[nodiscard]] size_t count(CheckResult::Kind kind) const;
};

// A check's id starts with its group and a dot. Empty `groups` means all groups. Throws if a
// sandbox or a control cannot be run. The calling process must be single-threaded.
VerifyResult verify_policy(const policy::Policy& policy, const std::vector<std::string>& groups,
                           const workspace::Notify& notify);

// Throws if there is no such group.
void check_groups(const std::vector<std::string>& groups);

// The backend that a run would get. Throws if none fits the policy.
std::string backend_for(const policy::Policy& policy);

StartCost measure_policy(const policy::Policy& policy);

std::string_view name_of(CheckResult::Kind kind);

}  // namespace cordon::verify
