#include "plan/identity.h"

#include "plan/facts.h"
#include "sys/error.h"
#include "sys/text.h"

namespace cordon {
namespace {

std::optional<uid_t> id_in(std::string_view text) {
  const std::optional<uid_t> id = parse_number<uid_t>(text);
  return id == static_cast<uid_t>(-1) ? std::nullopt : id;
}

Owner ids_of(const std::string& user, std::string_view accounts, const Facts& facts) {
  if (user == "root") return {0, 0};
  for (const std::string_view line : split(accounts, '\n')) {
    const std::optional<uid_t> uid = id_in(account_field(line, 2));
    const std::optional<gid_t> gid = id_in(account_field(line, 3));
    if (uid && gid && (account_field(line, 0) == user || account_field(line, 2) == user))
      return {*uid, *gid};
  }
  if (user == facts.place.caller.name) return facts.place.caller.ids;
  const std::optional<uid_t> uid = id_in(user.substr(0, user.find(':')));
  const std::optional<gid_t> gid = id_in(user.substr(user.find(':') + 1));
  if (!uid || !gid) {
    fail("--user {}: {} has no such account; give a name from its /etc/passwd, or UID[:GID]", user,
         facts.image ? "the image" : "this machine");
  }
  return {*uid, *gid};
}

}  // namespace

Persona choose_identity(const Policy& policy, const Facts& facts) {
  const Caller& caller = facts.place.caller;
  const std::string& accounts = facts.image ? facts.image->accounts : caller.accounts;
  Persona persona{policy.user ? ids_of(*policy.user, accounts, facts) : caller.ids};
  if (const std::optional<std::string_view> account = find_account(accounts, persona.ids.uid)) {
    persona.name = account_field(*account, 0);
    return persona;
  }
  persona.name = persona.ids.uid == caller.ids.uid ? caller.name : "user";
  if (persona.ids.uid == 0) persona.name = "root";
  persona.completed_accounts = fmt::format("{}{}{}:x:{}:{}::{}:/bin/sh\n", trim(accounts),
                                           trim(accounts).empty() ? "" : "\n", persona.name,
                                           persona.ids.uid, persona.ids.gid, caller.home_as_named);
  return persona;
}

}  // namespace cordon
