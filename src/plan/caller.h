// Who is running Cordon, and which host id their workload gets.
#pragma once

#include <string>
#include <string_view>

#include "sys/files.h"
#include "sys/resolve.h"

namespace cordon {

struct Caller {
  Owner ids;
  // The kernel's own root, and not just user 0 of some namespace.
  bool is_root = false;
  // The workload's ids on the host: the caller's, or for root an id that no account uses.
  Owner workload;
  std::string name;
  std::string home_as_named;
  ResolvedPath home;
  std::string account_home;              // from /etc/passwd, free of links; may be empty
  std::vector<std::string> other_homes;  // of root and of people's accounts
  // /etc/passwd with a line for the caller, if the host's lacks one, as with directory accounts.
  std::string completed_accounts;
};

Caller identify_caller();

// An id for root's workload that is in none of the given tables. `accounts` has lines as
// /etc/passwd and /etc/group do, `ranges` as /etc/subuid, and `map` as /proc/self/uid_map.
uid_t choose_unused_id(std::string_view accounts, std::string_view ranges, std::string_view map);

// `path` made absolute, with a leading "~" standing for `home`.
std::string absolute_path(std::string_view path, std::string_view from, std::string_view home);

}  // namespace cordon
