#include <unistd.h>

#include <map>

#include "cli/json.h"
#include "cli/output.h"
#include "cli/page/calls.h"
#include "ops/sandbox_watch.h"
#include "plan/host/caller.h"

namespace cordon::cli {

void stream_page_events(const std::vector<std::string>& open) {
  const auto send = [](const Json& event) {
    print(event.dump() + "\n");
    flush_output();
  };
  const auto changed = [&](const char* what) {
    return [&send, what](const std::string& name) {
      send({{"type", "changed"}, {"name", name}, {"what", what}});
    };
  };
  const std::string home = plan::identify_caller().home.path;
  std::map<std::string, Json> sent;
  const auto on_list = [&](const std::vector<ops::SandboxInfo>& all) {
    Json list = Json::array();
    for (const ops::SandboxInfo& info : all) list.push_back(sent[info.name] = overview_of(info));
    send({{"type", "sandboxes"}, {"sandboxes", list}, {"home", home}});
  };
  const auto on_update = [&](const ops::SandboxInfo& info) {
    const Json entry = overview_of(info);
    if (std::exchange(sent[info.name], entry) != entry)
      send({{"type", "sandbox"}, {"sandbox", entry}});
  };
  const auto on_removal = [&](const std::string& name) {
    if (sent.erase(name) > 0) send({{"type", "removed"}, {"name", name}});
  };
  ops::watch_sandboxes(open, {on_list, on_update, on_removal, changed("files"), changed("log")},
                       STDOUT_FILENO);
}

}  // namespace cordon::cli
