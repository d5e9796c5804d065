// The workload's user inside the sandbox. The policy does not affect its ids on the host.
#pragma once

#include <string>

#include "sys/files.h"

namespace cordon {

struct Facts;
struct Plan;
struct Policy;

struct WorkloadUser {
  Owner ids;
  std::string name;
  std::string completed_accounts;  // /etc/passwd plus this user; empty if already listed
};

// Throws if --user names no known account and is not numeric.
WorkloadUser choose_identity(const Policy& policy, const Facts& facts);

// Gives root in an image the caller's subordinate ids and the capabilities to use them, or else
// adds a caveat that says why it cannot.
void plan_subordinate_ids(const Policy& policy, const Facts& facts, Plan& plan);

}  // namespace cordon
