// cordon-remote: the remote agent. Cordon uploads it, and talks to it over ssh, kubectl or docker.
#include <unistd.h>

#include "base/text.h"
#include "remote/agent/agent.h"
#include "remote/agent/canary.h"
#include "remote/agent/remote_sandbox.h"
#include "sys/capabilities.h"
#include "sys/helper.h"
#include "sys/signals.h"
#include "workspace/copy.h"

namespace cordon::remote {
namespace {

// A new Docker volume belongs to root, so chown it before dropping privileges.
void take_volume(const std::string& base, const std::string& id_text) {
  const uid_t id = parse_number<uid_t>(id_text).value();
  workspace::chown_tree(open_file(kCurrentDirectory, base, kOpenDirectory), {id, id});
  become_unprivileged(id, id);
}

void perform(const std::vector<std::string>& arguments) {
  const std::string_view mode = arguments.size() > 1 ? std::string_view(arguments[1]) : "";
  if (mode == protocol::kAgentHold) return await_agent_exit(arguments[0]);
  if (mode == protocol::kAgentCanary) return serve_canary(arguments.at(2));
  if (mode == protocol::kAgentServeAs) take_volume(arguments[0], arguments.at(2));
  if (mode != protocol::kAgentServe && mode != protocol::kAgentServeAs)
    fail("cordon-remote is started by Cordon, not by hand");
  serve(plan::absolute_path(arguments[0], current_directory(), "/"));
}

}  // namespace
}  // namespace cordon::remote

int main(int argc, char** argv) {
  return cordon::helper_main("cordon-remote", [&] {
    umask(022);
    cordon::set_ignored(SIGCHLD, false);
    cordon::remote::perform({argv + 1, argv + argc});
    return 0;
  });
}
