// cordon-remote: the remote agent. Cordon uploads it, and talks to it over ssh, kubectl or docker.
#include <unistd.h>

#include "remote/agent/agent.h"
#include "remote/agent/canary.h"
#include "remote/agent/site.h"
#include "sys/capabilities.h"
#include "sys/signals.h"
#include "base/text.h"
#include "workspace/staged_tree.h"

namespace cordon::far {
namespace {

// A new Docker volume belongs to root, so chown it before dropping privileges.
void take_volume(const std::string& base, const std::string& id_text) {
  const uid_t id = parse_number<uid_t>(id_text).value();
  hand_over(open_file(kCurrentFolder, base, kOpenFolder), {id, id});
  become_unprivileged(id, id);
}

void perform(const std::vector<std::string>& words) {
  const std::string_view duty = words.size() > 1 ? std::string_view(words[1]) : "";
  if (duty == kFarHold) return outlast_agent(words[0]);
  if (duty == kFarCanary) return serve_canary(words.at(2));
  if (duty == kFarServeAs) take_volume(words[0], words.at(2));
  if (duty != kFarServe && duty != kFarServeAs)
    fail("cordon-far is started by Cordon, not by hand");
  serve(absolute_path(words[0], current_folder(), "/"));
}

}  // namespace
}  // namespace cordon::far

int main(int argc, char** argv) {
  try {
    umask(022);
    cordon::set_ignored(SIGCHLD, false);
    cordon::far::perform({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    const std::string words = error.what() + std::string("\n");
    return write(STDERR_FILENO, words.data(), words.size()) < 0 ? 1 : 125;
  }
}
