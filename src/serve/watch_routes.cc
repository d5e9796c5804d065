// Watching a directory: the streaming and the polling calls of the service filesystem.Filesystem.
#include <array>

#include "base/path.h"
#include "serve/file_entry.h"
#include "serve/routes.h"
#include "serve/rpc.h"

namespace cordon::serve {
namespace {

// `allowNetworkMounts` needs nothing: a directory on a network mount is always accepted.
std::vector<std::string> watch_operation(const std::string& path, const Json& request) {
  return {"watch", path, request.flag("recursive") ? "deep" : "flat",
          request.flag("includeEntry") ? "entries" : "names"};
}

Json change_of(const std::string& directory, const protocol::FileEvent& event) {
  constexpr std::array kTypes = {"UNSPECIFIED", "CREATE", "WRITE", "REMOVE", "RENAME", "CHMOD"};
  Json change =
      Fields{{"name", event.path},
             {"type", std::string("EVENT_TYPE_") + kTypes.at(static_cast<size_t>(event.kind))}};
  if (event.entry.mode != 0)
    change.set("entry", entry_of(join(directory, event.path), event.entry));
  return change;
}

void stream_changes(const RequestContext& context) {
  RpcStream stream(context.exchange);
  const std::string path = absolute_in(context.record, stream.request().text("path", ""));
  client::FileJob job(context.reach(), watch_operation(path, stream.request()),
                      stream.tick(R"({"keepalive":{}})"));
  job.take<protocol::FileEvent>();
  stream.send(R"({"start":{}})");
  while (const std::optional<protocol::FileEvent> event = job.next<protocol::FileEvent>())
    stream.send(Json(Fields{{"filesystem", change_of(path, *event)}}).dump());
  stream.end();
}

void create_watcher(const RequestContext& context) {
  const Json request = context.exchange.read_json();
  const std::string path = absolute_in(context.record, request.text("path", ""));
  const std::string id = context.instance.watchers().add(std::make_shared<Watcher>(
      context.reach(), path, watch_operation(path, request), context.exchange.tick()));
  context.exchange.reply(200, Fields{{"watcherId", id}});
}

void poll_watcher(const RequestContext& context) {
  constexpr size_t kMaxReply = 1 << 20;
  const std::shared_ptr<Watcher> watcher =
      context.instance.watchers().find(context.exchange.read_json().text("watcherId", ""));
  if (context.record.state != InstanceRecord::State::running) context.fleet.reach(context.instance);
  std::string events;
  const auto take = [&](const protocol::FileEvent& event) {
    events += (events.empty() ? "" : ",") + change_of(watcher->path(), event).dump();
    return events.size() < kMaxReply;
  };
  watcher->poll(take, context.exchange.tick());
  context.exchange.reply(200, "application/json", fmt::format(R"({{"events":[{}]}})", events));
}

void remove_watcher(const RequestContext& context) {
  context.instance.watchers().remove(context.exchange.read_json().text("watcherId", ""));
  context.exchange.reply(200, Fields());
}

}  // namespace

bool route_watches(const RequestContext& context) {
  if (!context.exchange.is("POST", "/filesystem.Filesystem/*")) return false;
  for (const auto& [name, call] : {std::pair{"WatchDir", &stream_changes},
                                   {"CreateWatcher", &create_watcher},
                                   {"GetWatcherEvents", &poll_watcher},
                                   {"RemoveWatcher", &remove_watcher}}) {
    if (context.exchange.part() != name) continue;
    call(context);
    return true;
  }
  return false;
}

}  // namespace cordon::serve
