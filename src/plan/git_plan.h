// What the host does for git inside, and what it tells the user about the rest.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "protocol/git_proxy.h"

namespace cordon::plan {

struct GitPlan {
  // Where the guest takes calls for the git proxy, as the workload sees it. Empty without a grant.
  std::string calls_directory;
  protocol::GitProxySetup proxy;
  std::vector<std::string> keys_left_out;
  // For the host of each remote that has no grant: the options that would give it one.
  std::map<std::string, std::string> hints;
  // Digests of the repository's remotes and signing key, to be stored if this is the first sandbox
  // that can change them.
  std::string record;
  bool goes_unsigned = false;  // the user signs commits outside
};

inline constexpr const char* kUnsignedNotice =
    "you sign your commits, but those made in the sandbox are unsigned; --git-sign signs them";

}  // namespace cordon::plan
