// Who the workload is inside. On the host it is the same whatever the policy says.
#pragma once

#include <string>

#include "sys/files.h"

namespace cordon {

struct Facts;
struct Policy;

struct Persona {
  Owner ids;
  std::string name;
  std::string completed_accounts;  // /etc/passwd with a line for it; empty if that has one
};

// Throws if --user names nobody.
Persona choose_identity(const Policy& policy, const Facts& facts);

}  // namespace cordon
