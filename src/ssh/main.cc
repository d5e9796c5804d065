// cordon-ssh STATE-DIRECTORY [HOST]: an ssh server for one connection, on standard input and
// output. It runs on the host, so a sandbox never sees the protocol, and cannot ask the client for
// its agent or its ports. Without a host, it only makes the host key.
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "base/error.h"
#include "base/text.h"
#include "ops/ssh_config.h"
#include "protocol/outcome.h"
#include "ssh/connection.h"
#include "sys/copy_loop.h"
#include "sys/signals.h"

namespace cordon::ssh {
namespace {

// ssh may have put the host's name in lower case.
state::SandboxDirectory sandbox_at(const state::StateDirectory& state, std::string_view host) {
  if (host.ends_with(ops::kSshDomain)) host.remove_suffix(ops::kSshDomain.size());
  std::vector<std::string> names = state.sandbox_names();
  std::erase_if(names,
                [&](const std::string& name) { return lower_case(name) != lower_case(host); });
  if (names.size() > 1)
    fail("ssh cannot tell the sandboxes {} apart", join_strings(names, " and "));
  std::optional<state::SandboxDirectory> directory =
      names.empty() ? std::nullopt
                    : state::SandboxDirectory::open(state, policy::SandboxName(names[0]));
  if (!directory) fail("there is no sandbox named {}; `cordon ls` lists them", host);
  return std::move(*directory);
}

// libssh needs one socket, and ssh gives its proxy command two pipes.
void serve_on_standard_fds(Key key, const state::SandboxDirectory& directory) {
  auto [server, relay] = make_socket_pair();
  const int fd = relay.release();  // the first thread may use it until the exit
  std::thread([fd] {
    copy_until_closed(STDIN_FILENO, fd);
    shutdown(fd, SHUT_WR);
  }).detach();
  const std::jthread output([fd] {
    copy_until_closed(fd, STDOUT_FILENO);
    shutdown(fd, SHUT_RDWR);
  });
  serve_connection(std::move(server), std::move(key), directory);
}

void serve(const std::vector<std::string>& arguments) {
  if (arguments.empty()) fail("cordon-ssh is started by ssh; see `cordon ssh-config`");
  // ssh sends SIGHUP as it exits. The end of the input follows, and the sessions get their hang-up.
  for (const int number : {SIGHUP, SIGPIPE}) set_ignored(number, true);
  raise_descriptor_limit();
  const state::StateDirectory state = state::StateDirectory::open_or_create(arguments[0]);
  Key key = load_host_key(state);
  if (arguments.size() > 1) serve_on_standard_fds(std::move(key), sandbox_at(state, arguments[1]));
}

}  // namespace
}  // namespace cordon::ssh

int main(int argc, char** argv) {
  try {
    cordon::ssh::serve({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    const std::string line = "cordon: " + cordon::printable(error.what()) + "\r\n";
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), line.size());
    return cordon::protocol::kExitError;
  }
}
