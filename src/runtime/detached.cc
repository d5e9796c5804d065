#include "runtime/detached.h"

#include <unistd.h>

#include "sys/debug_log.h"

namespace cordon::runtime {

// The supervisor keeps the terminal until the sandbox is live, so that a secret's command can
// prompt and Ctrl-C works.
void supervise_sandbox(const RunRequest& request, const workspace::Notify& notify,
                       const std::function<void(const RunResult& result)>& at_end,
                       const std::function<void(const std::string& name)>& on_detached) {
  const auto detach = [&](const std::string& name) {
    set_debug_name("cordon-supervisor");
    setsid();
    check(chdir("/"), "leave the workspace");
    close_inherited_fds();
    silence_standard_fds();
    on_detached(name);
  };
  at_end(run_without_command(request, notify, detach));
}

std::string create_sandbox(const RunRequest& request, const workspace::Notify& notify,
                           const std::function<void(const RunResult& result)>& at_end) {
  Pipe answer = make_pipe();
  const auto supervise = [&] {
    answer.read.close();
    try {
      supervise_sandbox(request, notify, at_end, [&](const std::string& name) {
        write_all(std::exchange(answer.write, {}), "+" + name, "the sandbox's name");
      });
    } catch (const std::exception& error) {
      write_all(answer.write, fmt::format("-{}", error.what()), "the reason");
    }
    return 0;
  };
  fork_process(0, [&] {
    fork_process(0, supervise).disown();
    return 0;
  }).wait();
  answer.write.close();
  const std::string reply = read_all(answer.read);
  if (!reply.starts_with('+'))
    throw Error(reply.empty() ? "the sandbox's supervisor died as it started" : reply.substr(1));
  return reply.substr(1);
}

}  // namespace cordon::runtime
