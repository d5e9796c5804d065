#include "base/accounts.h"

#include <algorithm>

#include "base/text.h"

namespace cordon {
inline namespace base {
namespace {

// The kernel reads the largest id as "unchanged".
std::optional<uid_t> account_id_in(std::string_view text) {
  const std::optional<uid_t> id = parse_number<uid_t>(text);
  return id == static_cast<uid_t>(-1) ? std::nullopt : id;
}

// An id is never taken for a name, so that a table cannot make "1000" mean root.
std::optional<uid_t> account_id_named(std::string_view table, std::string_view name,
                                      std::string_view& line) {
  if (const std::optional<uid_t> id = account_id_in(name)) {
    line = find_account(table, *id).value_or("");
    return id;
  }
  if (name == "root") return account_id_named(table, "0", line);
  for (const std::string_view each : split(table, '\n')) {
    if (name.empty() || account_field(each, 0) != name) continue;
    line = each;
    return account_id_in(account_field(each, 2));
  }
  return std::nullopt;
}

}  // namespace

std::string_view account_field(std::string_view line, size_t index) {
  for (; index > 0; --index) {
    const size_t colon = line.find(':');
    if (colon == std::string_view::npos) return {};
    line.remove_prefix(colon + 1);
  }
  return line.substr(0, line.find(':'));
}

std::optional<std::string_view> find_account(std::string_view table, uid_t id) {
  const std::string wanted = std::to_string(id);
  for (const std::string_view line : split(table, '\n')) {
    if (account_field(line, 2) == wanted) return line;
  }
  return std::nullopt;
}

std::optional<Account> find_user(std::string_view text, std::string_view users,
                                 std::string_view groups) {
  const size_t colon = text.find(':');
  const std::string_view group = colon == std::string_view::npos ? "" : text.substr(colon + 1);
  std::string_view line;
  std::string_view group_line;
  const std::optional<uid_t> uid = account_id_named(users, text.substr(0, colon), line);
  const std::optional<gid_t> gid = group.empty() ? account_id_in(account_field(line, 3)).value_or(0)
                                                 : account_id_named(groups, group, group_line);
  if (!uid || !gid) return std::nullopt;
  Account account{
      std::string(account_field(line, 0)), *uid, *gid, {*gid}, std::string(account_field(line, 5)),
      std::string(account_field(line, 6))};
  if (!group.empty() || account.name.empty()) return account;
  for (const std::string_view each : split(groups, '\n')) {
    const std::optional<gid_t> id = account_id_in(account_field(each, 2));
    if (id && std::ranges::count(split(account_field(each, 3), ','), account.name) > 0 &&
        std::ranges::count(account.groups, *id) == 0)
      account.groups.push_back(*id);
  }
  return account;
}

}  // namespace base
}  // namespace cordon
