// The account `user`, which the programs that use E2B's SDKs expect in every sandbox.
#pragma once

#include <string>
#include <string_view>

#include "plan/identity.h"

namespace cordon::plan {

inline constexpr const char* kServedUser = "user";
inline constexpr const char* kServedHome = "/home/user";

// Lines for /etc/passwd and /etc/group, without newlines.
struct AccountLines {
  std::string user;
  std::string group;
};

// What an image's tables need for that account, or a template's other one, which gets the first
// free id from 1000. A line is empty if its table has the name already.
AccountLines served_account(std::string_view accounts, std::string_view groups,
                            std::string_view shell, std::string_view name = kServedUser);
AccountLines served_account(const ImageFacts& image);

// The workload as that user, in an image or on the host's programs.
WorkloadUser served_identity(const policy::Policy& policy, const Facts& facts);

}  // namespace cordon::plan
