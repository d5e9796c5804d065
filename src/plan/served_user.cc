#include "plan/served_user.h"

#include "base/accounts.h"
#include "base/text.h"
#include "plan/home_view.h"
#include "plan/host/facts.h"

namespace cordon::plan {
namespace {

constexpr uid_t kFirstPersonId = 1000;

AccountLines lines_for(Owner ids, std::string_view home, std::string_view shell,
                       std::string_view name = kServedUser) {
  return {fmt::format("{}:x:{}:{}::{}:{}", name, ids.uid, ids.gid, home, shell),
          fmt::format("{}:x:{}:", name, ids.gid)};
}

// `line` replaces the entries that have its name or its id.
std::string with_entry(std::string_view table, std::string_view line) {
  if (line.empty()) return std::string(table);
  std::string text;
  for (const std::string_view each : split(table, '\n')) {
    if (account_field(each, 0) != account_field(line, 0) &&
        account_field(each, 2) != account_field(line, 2))
      text.append(each) += '\n';
  }
  return text.append(line) += '\n';
}

// The host's files show the caller's ids, so the account takes those over unless they are root's.
WorkloadUser served_on_host(const policy::Policy& policy, const Facts& facts) {
  const Caller& caller = facts.place.caller;
  const Owner ids = caller.ids.uid == 0 ? Owner{kFirstPersonId, kFirstPersonId} : caller.ids;
  const AccountLines lines = lines_for(ids, home_as_named(facts), "/bin/bash");
  std::string accounts = with_entry(caller.accounts, lines.user);
  // Root has no other directory to write to.
  if (policy.sudo)
    accounts = with_entry(accounts, fmt::format("root:x:0:0::{}:/bin/bash", home_as_named(facts)));
  return {.ids = ids,
          .name = kServedUser,
          .is_named = true,
          .completed_accounts = std::move(accounts),
          .completed_groups = with_entry(facts.groups, lines.group)};
}

}  // namespace

AccountLines served_account(std::string_view accounts, std::string_view groups,
                            std::string_view shell, std::string_view name) {
  if (find_user(name, accounts, "")) return {};
  uid_t id = kFirstPersonId;
  while (find_account(accounts, id) || find_account(groups, id)) ++id;
  const std::optional<Account> listed = find_user(fmt::format("0:{}", name), "", groups);
  AccountLines lines =
      lines_for({id, listed ? listed->gid : id}, fmt::format("/home/{}", name), shell, name);
  if (listed) lines.group.clear();
  return lines;
}

AccountLines served_account(const ImageFacts& image) {
  return served_account(image.accounts, image.groups, image.has_bash ? "/bin/bash" : "/bin/sh");
}

WorkloadUser served_identity(const policy::Policy& policy, const Facts& facts) {
  if (!facts.image) return served_on_host(policy, facts);
  const ImageFacts& image = *facts.image;
  const AccountLines lines = served_account(image);
  const std::string accounts = with_entry(image.accounts, lines.user);
  const Account account = find_user(kServedUser, accounts, "").value();
  WorkloadUser user{{account.uid, account.gid}, kServedUser, true, account.home};
  // Packages add accounts, which they cannot where a mount covers the file.
  if (policy.sudo) {
    user.added_account = lines.user;
    user.added_group = lines.group;
  } else if (!lines.user.empty()) {
    user.completed_accounts = accounts;
    user.completed_groups = with_entry(image.groups, lines.group);
  }
  return user;
}

}  // namespace cordon::plan
