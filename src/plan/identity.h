// Who the workload is inside. On the host it is the same whatever the policy says.
#pragma once

#include <string>

#include "sys/files.h"

namespace cordon {

struct Facts;
struct Plan;
struct Policy;

struct Persona {
  Owner ids;
  std::string name;
  std::string completed_accounts;  // /etc/passwd with a line for it; empty if that has one
};

// Throws if --user names nobody.
Persona choose_identity(const Policy& policy, const Facts& facts);

// Gives root in an image the caller's subordinate ids and the capabilities to use them, or else
// says among the caveats why not.
void plan_lent_ids(const Policy& policy, const Facts& facts, Plan& plan);

}  // namespace cordon
