// Who is running Cordon, and which host id their workload gets.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/accounts.h"
#include "sys/files.h"
#include "sys/resolve.h"

namespace cordon::plan {

struct Caller {
  Owner ids;
  // Root in the initial user namespace, not just uid 0 in some other one.
  bool is_root = false;
  // The workload's ids on the host: the caller's, or for root an id that no account uses.
  Owner workload;
  std::string name;
  std::string home_as_named;
  ResolvedPath home;
  std::string account_home;              // from /etc/passwd, with symlinks resolved; may be empty
  std::vector<std::string> other_homes;  // the homes of root and of all uids from 1000
  std::string accounts;  // the text of /etc/passwd, which lacks LDAP and other NSS accounts
};

Caller identify_caller();

// An id for root's workload that is in none of the given tables. `accounts` has lines as
// /etc/passwd and /etc/group do, `ranges` as /etc/subuid, and `map` as /proc/self/uid_map.
uid_t choose_unused_id(std::string_view accounts, std::string_view ranges, std::string_view map);

// Where the user's programs keep their settings: $XDG_CONFIG_HOME, or its default.
std::string settings_home(std::string_view home);

// `path` made absolute, with a leading "~" standing for `home`.
std::string absolute_path(std::string_view path, std::string_view from, std::string_view home);

}  // namespace cordon::plan
