#include "plan/identity.h"

#include <linux/capability.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "plan/host/facts.h"
#include "plan/plan.h"

namespace cordon::plan {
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

constexpr CapabilitySet kManagesUsers = 1U << CAP_CHOWN | 1U << CAP_DAC_OVERRIDE |
                                        1U << CAP_FOWNER | 1U << CAP_FSETID | 1U << CAP_KILL |
                                        1U << CAP_SETGID | 1U << CAP_SETUID;

// Real files and shared homes rule subordinate ids out: the workload could leave files there under
// an id that the caller cannot clean up after.
const char* subordinate_ids_obstacle(const policy::Policy& policy, const Facts& facts,
                                     const Plan& plan) {
  if (!plan.backend.traits.supports_subordinate_ids)
    return "this backend does not support subordinate ids";
  if (!facts.subordinate_ids)
    return "/etc/subuid and /etc/subgid give you no usable subordinate ids";
  if (!facts.can_map_subordinate_ids) return "newuidmap is missing; install the package uidmap";
  if ((kManagesUsers & ~policy.max_capabilities) != 0)
    return "the administrator's ceiling forbids the capabilities for that";
  if (policy.mode == policy::WorkspaceMode::direct || !facts.read_write.empty() || policy.home)
    return "it can write real files or a shared home";
  return nullptr;
}

}  // namespace

WorkloadUser choose_identity(const policy::Policy& policy, const Facts& facts) {
  const Caller& caller = facts.place.caller;
  const std::string& accounts = facts.image ? facts.image->accounts : caller.accounts;
  WorkloadUser workload_user{policy.user ? ids_of(*policy.user, accounts, facts) : caller.ids};
  if (const std::optional<std::string_view> account =
          find_account(accounts, workload_user.ids.uid)) {
    workload_user.name = account_field(*account, 0);
    return workload_user;
  }
  workload_user.name = workload_user.ids.uid == caller.ids.uid ? caller.name : "user";
  if (workload_user.ids.uid == 0) workload_user.name = "root";
  workload_user.completed_accounts = fmt::format(
      "{}{}{}:x:{}:{}::{}:/bin/sh\n", trim(accounts), trim(accounts).empty() ? "" : "\n",
      workload_user.name, workload_user.ids.uid, workload_user.ids.gid, caller.home_as_named);
  return workload_user;
}

void plan_subordinate_ids(const policy::Policy& policy, const Facts& facts, Plan& plan) {
  plan.users.command_user = policy.command_user;
  plan.users.has_sudo = policy.sudo;
  plan.users.has_fixed_home =
      std::ranges::count(policy.variables, "HOME", &policy::Variable::name) > 0;
  if (!plan.image || policy.user != "root") return;
  if (const char* obstacle = subordinate_ids_obstacle(policy, facts, plan)) {
    plan.caveats.push_back(
        fmt::format("root has one id, and cannot become another user: {}", obstacle));
    return;
  }
  plan.subordinate_ids = facts.subordinate_ids;
  plan.capabilities |= kManagesUsers;
}

}  // namespace cordon::plan
