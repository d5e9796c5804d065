#include "guest/git_helpers/helpers.h"

#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "guest/git_helpers/proxy_call.h"

namespace cordon::guest {

bool is_git_helper(std::string_view first_argument) {
  return first_argument == protocol::kGuestGitRemoteArgument ||
         first_argument == protocol::kGuestGitLfsArgument || first_argument == "-Y" ||
         first_argument.starts_with("--status-fd=") ||
         first_argument.starts_with("--keyid-format=");
}

int run_git_helper(const Argv& arguments) {
  constexpr int kGitFatalStatus = 128;
  try {
    if (signal(SIGPIPE, SIG_IGN) == SIG_ERR) fail_errno("ignore SIGPIPE");
    if (arguments.front() == protocol::kGuestGitLfsArgument) return run_lfs_agent();
    if (arguments.front() != protocol::kGuestGitRemoteArgument) return run_signer(arguments);
    if (arguments.size() != 3) fail("git passes the name of a remote and its URL");
    return run_remote_helper(arguments[1], arguments[2]);
  } catch (const std::exception& error) {
    tell_user(error.what());
    _exit(kGitFatalStatus);  // a thread may still be reading git's output
  }
}

}  // namespace cordon::guest
