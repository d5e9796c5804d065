// What git inside may have the host do for it, and how those options are written.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace cordon::policy {

struct GitPush {
  std::string remote;
  // A glob whose `*` also matches slashes. As in a refspec, a leading `+` allows force pushes.
  std::string branches;
};
// REMOTE:BRANCH-GLOB
GitPush parse_git_push(std::string_view text);
std::string parse_git_remote(std::string_view text);

enum class PushRight { none, fast_forward, force };
// The most that one of the globs allows. `branch` is without "refs/heads/".
PushRight push_right(const std::vector<std::string>& globs, std::string_view branch);

struct GitAccess {
  std::vector<std::string> fetches;  // the names of remotes
  std::vector<GitPush> pushes;
  bool signs = false;
};

}  // namespace cordon::policy
