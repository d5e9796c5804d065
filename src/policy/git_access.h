// What git inside may have the host do for it, and how those options are written.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace cordon::policy {

struct GitPush {
  std::string remote;
  std::string branches;  // a glob
};
// REMOTE:BRANCH-GLOB
GitPush parse_git_push(std::string_view text);
std::string parse_git_remote(std::string_view text);

struct GitAccess {
  std::vector<std::string> fetches;  // the names of remotes
  std::vector<GitPush> pushes;
  bool signs = false;
};

}  // namespace cordon::policy
