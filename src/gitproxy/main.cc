// cordon-git: reads the user's git settings for a start, or serves one call from git in a sandbox.
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>

#include "base/codec.h"
#include "base/path.h"
#include "gitproxy/fetch.h"
#include "gitproxy/lfs.h"
#include "gitproxy/push.h"
#include "gitproxy/sandbox_settings.h"
#include "gitproxy/signing.h"
#include "gitproxy/transport.h"
#include "sys/helper.h"

namespace cordon::gitproxy {
namespace {

int print_settings() {
  const auto scope = decoded<protocol::GitScope>(read_all(STDIN_FILENO), "the question");
  write_all(STDOUT_FILENO, encoded(settings_for_sandbox(scope)), "git's settings");
  return 0;
}

int serve_call() {
  check(prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0), "follow the supervisor");
  const auto setup =
      decoded<protocol::GitProxySetup>(read_all(protocol::kGitSetupFd), "the git proxy's setup");
  Call call(setup, protocol::kGitCallFd, protocol::kGitReportFd);
  std::string failure;
  try {
    constexpr std::string_view kSubject = "the request";
    const std::string request =
        read_frame(call.input(), protocol::kMaxGitFrame, kSubject, "the request was cut short");
    std::visit([&](const auto& each) { serve(call, each); },
               decoded<protocol::GitRequest>(request, kSubject));
  } catch (const Denied& denial) {
    call.log("denied", {}, failure = denial.what());
  } catch (const Error& error) {
    call.log("failed", {}, failure = call.scrubbed(error.what()));
  }
  call.finish(failure);
  _exit(0);  // a thread may still be reading from the sandbox
}

}  // namespace
}  // namespace cordon::gitproxy

int main(int argc, char** argv) {
  using namespace cordon;
  return helper_main("cordon-git", [&] {
    if (base_name(argv[0]) == "git") return gitproxy::stand_in_for_git(argv);
    if (signal(SIGPIPE, SIG_IGN) == SIG_ERR) fail_errno("ignore SIGPIPE");
    const bool wants_settings =
        argc > 1 && argv[1] == std::string_view(protocol::kGitSettingsArgument);
    return wants_settings ? gitproxy::print_settings() : gitproxy::serve_call();
  });
}
