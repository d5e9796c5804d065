#include "policy/git_access.h"

#include "base/error.h"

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
  return {parse_git_remote(text.substr(0, colon)), std::string(text.substr(colon + 1))};
}

}  // namespace cordon::policy
