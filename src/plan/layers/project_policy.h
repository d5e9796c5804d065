// A workspace's cordon.toml, which may have come from anyone, and whether the user trusts it.
#pragma once

#include <optional>
#include <string>

#include "plan/host/place.h"
#include "policy/policy.h"

namespace cordon::plan {

inline constexpr const char* kProjectPolicyName = "cordon.toml";
inline constexpr size_t kMaxPolicySize = 4 << 20;
// In the state directory. Holds a symlink for each trusted file, whose target is the content's
// hash.
inline constexpr const char* kTrustDirectory = "trust";

struct ProjectPolicy {
  enum class Trust { none, outdated, given };

  std::string path;
  std::string content;
  Trust trust = Trust::none;
};

std::optional<ProjectPolicy> find_project_policy(const Place& place);

// The user's own cordon.toml files in the directories above the workspace, below the home. They
// count because a command can create or remove a `.git`, and so choose a later run's workspace.
std::vector<ProjectPolicy> find_outer_policies(const Place& place);

// Whether an untrusted file may make this assignment on top of `base`.
bool needs_no_trust(const policy::Assignment& assignment, const policy::Policy& base);

// The symlink for a project's cordon.toml, or for its devcontainer.json at the path `container`,
// relative to the state directory. The former is a prefix of all the latter.
std::string trust_record(std::string_view project, std::string_view container = {});
ProjectPolicy::Trust find_trust(const std::string& record, const std::string& content,
                                const Place& place);

}  // namespace cordon::plan
