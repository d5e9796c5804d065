// The workload's user inside the sandbox. The policy does not affect its ids on the host.
#pragma once

#include <string>

#include "policy/policy.h"
#include "sys/files.h"

namespace cordon::plan {

struct Facts;
struct Plan;

struct WorkloadUser {
  Owner ids;
  std::string name;
  std::string completed_accounts;  // /etc/passwd plus this user; empty if already listed
};

// Throws if --user names no known account and is not numeric.
WorkloadUser choose_identity(const policy::Policy& policy, const Facts& facts);

// Gives root in an image the caller's subordinate ids and the capabilities to use them, or else
// adds a caveat that says why it cannot.
void plan_subordinate_ids(const policy::Policy& policy, const Facts& facts, Plan& plan);

}  // namespace cordon::plan
