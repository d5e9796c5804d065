// What the host says about git: the user's settings, and the remotes of the real repository.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plan/host/git_directories.h"
#include "plan/host/place.h"
#include "policy/policy.h"
#include "protocol/git_proxy.h"

namespace cordon::plan {

struct Facts;

struct GitFacts {
  protocol::GitSettings user;
  std::vector<ResolvedPath> hooks;
  std::vector<ResolvedPath> unsafe_files;
  std::string common_directory;  // empty if the workspace has no repository
  // The scope, and what the policy grants. Every URL in it is the user's own choice.
  protocol::GitProxySetup proxy;
  std::vector<protocol::GitRemoteGrant> other_remotes;
  std::string record;          // as in GitPlan
  bool knows_signing = false;  // the user has a key for signing, or asks for signatures
  bool signs_commits = false;
  std::vector<std::string> notices;
};

// In the state directory. It has the GitPlan::record of each workspace that a sandbox could write.
inline constexpr const char* kGitRecordsDirectory = "git-remotes";
std::string git_record_name(const Place& place);

// Throws if the policy grants a remote that is missing, or that a workload may have changed.
GitFacts gather_git_settings(const policy::Policy& policy, const Facts& facts);

// The user's settings for the work tree at `path`.
protocol::GitSettings git_settings_for(const std::string& path);

}  // namespace cordon::plan
