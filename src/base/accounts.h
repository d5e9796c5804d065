// Parses /etc/passwd and /etc/group. getpwuid() needs NSS modules, which a static program cannot
// load, and an image's tables are not the host's.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cordon {
inline namespace base {

// The line of `table` whose id is `id`.
std::optional<std::string_view> find_account(std::string_view table, uid_t id);
std::string_view account_field(std::string_view line, size_t index);

struct Account {
  std::string name;  // empty for a uid that /etc/passwd lacks, as are the home and the shell
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;  // includes `gid`
  std::string home;
  std::string shell;
};

// Resolves USER[:GROUP], each a name or a number, as Docker does: a uid that is not listed has the
// group 0, and a named group replaces the user's others. "root" needs no entry. Returns nullopt for
// an unknown name.
std::optional<Account> find_user(std::string_view text, std::string_view users,
                                 std::string_view groups);

}  // namespace base
}  // namespace cordon
