// The workload's user inside the sandbox. The policy does not affect its ids on the host.
#pragma once

#include <string>

#include "policy/policy.h"
#include "sys/files.h"

namespace cordon::plan {

struct Facts;
struct ImageFacts;
struct Plan;
class MountTree;

struct WorkloadUser {
  Owner ids;
  std::string name;
  bool is_named = false;    // by the policy or the image; otherwise these are the caller's ids
  std::string listed_home;  // empty if /etc/passwd lacks the user
  // If it lacks the user, one of these is set: /etc/passwd plus this user, to be mounted over it,
  // or just the user's line, where the workload must be able to write that file.
  std::string completed_accounts;
  std::string added_account;
  // The same for /etc/group.
  std::string completed_groups;
  std::string added_group;
};

// Whether the workload is the account `user` of a served sandbox.
bool is_served_user(const policy::Policy& policy, const Facts& facts);

// The policy's user, or else the image's, or else the caller. Throws if that is no known account
// and is not numeric. Without mounts, no account can be added.
WorkloadUser choose_identity(const policy::Policy& policy, const Facts& facts,
                             bool has_mounts = true);

// Decides Plan::users, but for the home. Gives root in an image the caller's subordinate ids and
// the capabilities to use them, or else adds a caveat that says why it cannot.
void plan_users(const policy::Policy& policy, const Facts& facts, const WorkloadUser& workload_user,
                Plan& plan);

// Adds `sudo`, and the files that tell it what the plan allows.
void add_sudo(const policy::Policy& policy, const Facts& facts, MountTree& tree);

// Decides whether commands start in the image's WORKDIR. Call once the plan has its mounts.
void plan_image_workdir(const policy::Policy& policy, const Facts& facts, Plan& plan);

}  // namespace cordon::plan
