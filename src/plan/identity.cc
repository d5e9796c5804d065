#include "plan/identity.h"

#include <linux/capability.h>

#include <algorithm>

#include "base/accounts.h"
#include "base/error.h"
#include "base/text.h"
#include "plan/home_view.h"
#include "plan/host/facts.h"
#include "plan/layers/ceiling.h"
#include "plan/mount_tree.h"
#include "plan/plan.h"
#include "plan/served_user.h"
#include "policy/settings.h"
#include "protocol/sudo.h"

namespace cordon::plan {
namespace {

Owner ids_of_option(const std::string& user, std::string_view accounts, const Facts& facts) {
  if (user == "root") return {0, 0};
  if (const std::optional<Account> account =
          find_user(user, accounts, facts.image ? facts.image->groups : "")) {
    const bool has_group = !account->name.empty() || user.find(':') != std::string::npos;
    return {account->uid, has_group ? account->gid : account->uid};
  }
  if (user == facts.place.caller.name) return facts.place.caller.ids;
  fail("--user {}: {} has no such account; give a name from its /etc/passwd, or UID[:GID]", user,
       facts.image ? "the image" : "this machine");
}

Owner ids_of_image_user(const ImageFacts& image) {
  const std::optional<Account> account = find_user(image.user, image.accounts, image.groups);
  if (!account) {
    fail("the image's user is {}, but it has no such account; choose another with --user",
         printable(image.user));
  }
  return {account->uid, account->gid};
}

bool has_image_user(const policy::Policy& policy, const Facts& facts) {
  return !policy.user && !policy.last_image_home && facts.image && !facts.image->user.empty();
}

bool admits_image_user(const policy::Policy& policy, const Facts& facts) {
  return Ceiling(policy.ceiling, facts.place)
      .admits(policy::assignment_of("user", facts.image.value().user));
}

constexpr CapabilitySet kManagesUsers = 1U << CAP_CHOWN | 1U << CAP_DAC_OVERRIDE |
                                        1U << CAP_FOWNER | 1U << CAP_FSETID | 1U << CAP_KILL |
                                        1U << CAP_SETGID | 1U << CAP_SETUID;

// Real files and shared homes rule subordinate ids out: the workload could leave files there under
// an id that the caller cannot clean up after.
const char* subordinate_ids_obstacle(const policy::Policy& policy, const Facts& facts,
                                     const Plan& plan, CapabilitySet needed) {
  if (!plan.backend.traits.supports_subordinate_ids && !plan.has_vm_root)
    return "this backend does not support subordinate ids";
  if (!facts.subordinate_ids)
    return "/etc/subuid and /etc/subgid give you no usable subordinate ids";
  if (!facts.can_map_subordinate_ids) return "newuidmap is missing; install the package uidmap";
  if ((needed & ~policy.max_capabilities) != 0)
    return "the administrator's ceiling forbids the capabilities for that";
  if (policy.mode == policy::WorkspaceMode::direct || !facts.read_write.empty() || policy.home)
    return "it can write real files or a shared home";
  return nullptr;
}

// Only the policy grants these. An image whose USER is root gets one id, and no capability. A
// served sandbox with --sudo gets them whoever its user is, as each request may name another.
void plan_subordinate_ids(const policy::Policy& policy, const Facts& facts, Plan& plan) {
  const bool is_granted =
      policy.user ? policy.user == "root" : policy.sudo && plan.inside == Owner();
  const bool is_for_requests = policy.is_served && policy.sudo && !plan.has_vm_root;
  if (!plan.image || !(is_granted || is_for_requests)) return;
  // Other users keep root's capabilities for sudo; see switch_user.
  const CapabilitySet needed = kManagesUsers | (policy.sudo ? 1U << CAP_SETPCAP : 0);
  if (const char* obstacle = subordinate_ids_obstacle(policy, facts, plan, needed)) {
    plan.caveats.push_back(
        plan.has_vm_root
            ? fmt::format("a file's owner lasts only until the machine stops: {}", obstacle)
            : fmt::format("root has one id, and cannot become another user: {}", obstacle));
    return;
  }
  if (plan.inside.uid > facts.subordinate_ids.value().users.count ||
      plan.inside.gid > facts.subordinate_ids.value().groups.count) {
    plan.caveats.emplace_back("there is one id, as your subordinate ids do not reach the user's");
    return;
  }
  plan.subordinate_ids = facts.subordinate_ids;
  plan.capabilities |= needed;
}

// A policy file also serves runs without an image, and every backend.
bool grants_sudo(const policy::Policy& policy, Plan& plan) {
  if (!policy.sudo || plan.image) return policy.sudo;
  // The server's policy is also that of its templates, which have images.
  if (policy.is_served && plan.jail.has_mounts && !plan.backend.is_remote()) return true;
  const auto is_its_flag = [](const policy::Assignment& each) {
    return each.option() == "sudo" && each.origin.empty();
  };
  if (std::ranges::any_of(policy.assignments, is_its_flag)) {
    if (policy.image) throw Unsupported("cannot give --sudo, as its containers never have a root");
    fail("--sudo needs an --image, as the host's own programs are read-only");
  }
  plan.notices.push_back(
      fmt::format("there is no sudo {}", policy.image ? "on this backend" : "without an image"));
  return false;
}

// With several ids, the sandbox's own is root's, and the guest changes to the user of each command.
void plan_served_users(const policy::Policy& policy, const Facts& facts, Plan& plan) {
  if (!facts.image || !(plan.subordinate_ids || plan.has_vm_root)) return;
  UserPlan& users = plan.users;
  if (users.added_account.empty() && (plan.inside.uid == 0 || policy.sudo)) {
    const AccountLines lines = served_account(*facts.image);
    users.added_account = lines.user;
    users.added_group = lines.group;
  }
  if (plan.has_vm_root || plan.inside.uid == 0) return;
  users.command_user =
      is_served_user(policy, facts) ? kServedUser : policy.user.value_or(facts.image->user);
  users.home_owner = std::exchange(plan.inside, Owner());
}

// The host's directories are read-only, so `sudo` comes first in PATH. A login shell resets PATH.
void add_sudo_without_image(const Facts& facts, MountTree& tree) {
  tree.add(
      {Mount::Kind::link, join(protocol::kSudoDirectory, "sudo"), kGuestPath, "Cordon's sudo"});
  tree.add_seed(join(private_home_path(facts), ".profile"),
                fmt::format("PATH={}:$PATH\n", protocol::kSudoDirectory),
                MountReason::of_option("--sudo"));
}

}  // namespace

bool is_served_user(const policy::Policy& policy, const Facts& facts) {
  if (!policy.is_served || policy.user) return policy.is_served && policy.user == kServedUser;
  return !has_image_user(policy, facts) || facts.image.value().user == kServedUser ||
         !admits_image_user(policy, facts);
}

WorkloadUser choose_identity(const policy::Policy& policy, const Facts& facts, bool has_mounts) {
  if (has_mounts && is_served_user(policy, facts)) return served_identity(policy, facts);
  const Caller& caller = facts.place.caller;
  const std::string& accounts = facts.image ? facts.image->accounts : caller.accounts;
  WorkloadUser user{caller.ids};
  if (policy.user) {
    user = {.ids = ids_of_option(*policy.user, accounts, facts), .is_named = true};
  } else if (has_image_user(policy, facts) && admits_image_user(policy, facts)) {
    user = {.ids = ids_of_image_user(facts.image.value()), .is_named = true};
  }
  if (const std::optional<std::string_view> account = find_account(accounts, user.ids.uid)) {
    user.name = account_field(*account, 0);
    user.listed_home = account_field(*account, 5);
    return user;
  }
  user.name = user.ids.uid == caller.ids.uid ? caller.name : "user";
  if (find_user(user.name, accounts, "")) user.name = fmt::format("user{}", user.ids.uid);
  if (user.ids.uid == 0) user.name = "root";
  std::string line = fmt::format("{}:x:{}:{}::{}:/bin/sh", user.name, user.ids.uid, user.ids.gid,
                                 home_as_named(facts));
  // Packages add accounts, which they cannot where a mount covers the file.
  if (facts.image && policy.sudo) {
    user.added_account = std::move(line);
  } else {
    user.completed_accounts =
        fmt::format("{}{}{}\n", trim(accounts), trim(accounts).empty() ? "" : "\n", line);
  }
  return user;
}

void plan_users(const policy::Policy& policy, const Facts& facts, const WorkloadUser& workload_user,
                Plan& plan) {
  if (has_image_user(policy, facts) && !admits_image_user(policy, facts)) {
    plan.notices.push_back(fmt::format("the image's user {} is left out, as {} forbids it",
                                       printable(facts.image.value().user), kCeilingFile));
  }
  plan_subordinate_ids(policy, facts, plan);
  const Traits& traits = plan.backend.traits;
  const bool has_sudo = grants_sudo(policy, plan);
  plan.users = {
      .name = workload_user.name,
      .command_user = policy.command_user,
      .has_sudo = has_sudo,
      .added_account = workload_user.added_account,
      .added_group = workload_user.added_group,
      // Elsewhere the guest has no seccomp listener for all commands.
      .records_owners = plan.image && !plan.subordinate_ids && (plan.inside.uid == 0 || has_sudo) &&
                        traits.view == FileView::mounts && !traits.is_vm && !policy.trace,
      .has_fixed_home = std::ranges::count(policy.variables, "HOME", &policy::Variable::name) > 0};
  // Naming the user has the guest pass its capabilities on, so that sudo gives the machine's root.
  if (plan.has_vm_root && has_sudo && plan.inside.uid != 0 && policy.command_user.empty())
    plan.users.command_user = fmt::format("{}:{}", plan.inside.uid, plan.inside.gid);
  if (policy.is_served) plan_served_users(policy, facts, plan);
}

void add_sudo(const policy::Policy& policy, const Facts& facts, MountTree& tree) {
  const UserPlan& users = tree.plan().users;
  if (users.has_sudo)
    tree.add_file(protocol::kSudoAllowedFile, "", MountReason::of_option("--sudo"));
  if (!facts.image) {
    if (users.has_sudo) add_sudo_without_image(facts, tree);
    return;
  }
  if (users.records_owners)
    tree.add_file(protocol::kRecordsOwnersFile, "", "the guest records each chown");
  // dpkg reopens each file to flush it, which takes a capability if the file is read-only.
  const Plan& plan = tree.plan();
  const bool has_root = plan.inside.uid == 0 || users.has_sudo;
  if (facts.image.value().has_apt && has_root && !plan.image.value().storage.empty() &&
      !plan.has_vm_root && (plan.capabilities & 1U << CAP_DAC_OVERRIDE) == 0)
    tree.add_file("/etc/dpkg/dpkg.cfg.d/cordon", "force-unsafe-io\n", "dpkg's settings");
  // A directory of Cordon's own would drop out of PATH in a login shell.
  const std::string& directory = facts.image_user.local_programs;
  if (!directory.empty() && tree.mount_containing(directory) == nullptr &&
      (users.has_sudo || !policy.step_mounts))
    tree.add({Mount::Kind::link, join(directory, "sudo"), kGuestPath, "Cordon's sudo"});
}

void plan_image_workdir(const policy::Policy& policy, const Facts& facts, Plan& plan) {
  if (!facts.image || policy.workdir || !policy.agent.profile.empty()) return;
  const std::string& named = facts.image->workdir;
  const std::string& path = facts.image_user.workdir;
  if (named.empty() || path == "/" || normalize("/" + named) == plan.workspace) return;
  // Of the mounts, only the private home has what the image has at the same path.
  const Mount* cover = plan.mount_containing(path);
  const bool is_shown =
      !path.empty() &&
      (cover == nullptr || cover->kind == Mount::Kind::image ||
       cover->kind == Mount::Kind::image_part ||
       (cover->source == plan.home && plan.shared_home.empty() && !facts.image_user.home.empty()));
  if (is_shown) plan.users.image_workdir = path;
  plan.notices.push_back(
      is_shown ? fmt::format("run and exec start in the image's directory {}, which is not in the "
                             "workspace; --workdir . starts there",
                             printable(path))
               : fmt::format("run and exec start in the workspace, as the image's directory {} is "
                             "missing, or covered by a mount",
                             printable(named)));
}

}  // namespace cordon::plan
