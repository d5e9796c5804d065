#include "policy/git_access.h"

#include "base/error.h"
#include "base/glob.h"

namespace cordon::policy {

std::string parse_git_remote(std::string_view text) {
  if (text.empty() || text.starts_with('-') ||
      text.find_first_of(": \t\n") != std::string_view::npos)
    fail("'{}' is not the name of a remote, such as origin", text);
  return std::string(text);
}

GitPush parse_git_push(std::string_view text) {
  const size_t colon = text.find(':');
  if (colon == std::string_view::npos || colon + 1 == text.size())
    fail("write it as REMOTE:BRANCH-GLOB, such as 'origin:agent/*'");
  const std::string_view glob = text.substr(colon + (text[colon + 1] == '+' ? 2 : 1));
  if (glob.empty() || glob.starts_with("refs/") ||
      glob.find_first_of(": \t\n") != std::string_view::npos)
    fail("'{}' is not a pattern for branch names, such as 'agent/*'", glob);
  return {parse_git_remote(text.substr(0, colon)), std::string(text.substr(colon + 1))};
}

PushRight push_right(const std::vector<std::string>& globs, std::string_view branch) {
  PushRight right = PushRight::none;
  for (const std::string_view glob : globs) {
    const bool forces = glob.starts_with('+');
    if (!name_matches(glob.substr(forces ? 1 : 0), branch)) continue;
    if (forces) return PushRight::force;
    right = PushRight::fast_forward;
  }
  return right;
}

}  // namespace cordon::policy
