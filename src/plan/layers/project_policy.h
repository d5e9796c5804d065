// A workspace's cordon.toml, which may have come from anyone, and whether the user trusts it.
#pragma once

#include <optional>
#include <string>

#include "plan/host/place.h"
#include "policy/policy.h"

namespace cordon {

inline constexpr const char* kProjectPolicyName = "cordon.toml";
inline constexpr size_t kLargestPolicy = 4 << 20;
// In the state folder. It holds a link for each trusted file, whose text is the content's hash.
inline constexpr const char* kTrustFolder = "trust";

struct ProjectPolicy {
  enum class Trust { none, outdated, given };

  std::string path;
  std::string content;
  Trust trust = Trust::none;
};

std::optional<ProjectPolicy> find_project_policy(const Place& place);

// The user's own files of that name in the directories above the workspace, short of the home.
// A command can make or remove a `.git`, and so decide which directory is a later workspace.
std::vector<ProjectPolicy> find_outer_policies(const Place& place);

// Whether an untrusted file may have this, on top of `base`.
bool needs_no_trust(const Assignment& assignment, const Policy& base);

// The name of the link for a workspace's file.
std::string trust_record(const Place& place);

}  // namespace cordon
