#include "serve/mcp_route.h"

#include <algorithm>

#include "base/text.h"

namespace cordon::serve {
namespace {

constexpr std::chrono::hours kSessionIdleTimeout(1);
constexpr std::chrono::seconds kEventKeepalive(20);
constexpr const char* kSessionHeader = "mcp-session-id";

bool is_initialize_request(std::string_view body) {
  try {
    const Json message = Json::parse(body);
    return message.text("method", "") == "initialize" && !message["id"].is_null();
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

std::shared_ptr<McpSessions::Entry> McpSessions::find(const Caller& caller, const std::string& id,
                                                      bool removes) {
  if (id.empty()) refuse(400, "a request needs the Mcp-Session-Id that initialize gave");
  const std::lock_guard lock(mutex_);
  const auto found = sessions_.find(id);
  if (found == sessions_.end() || !caller.owns(*found->second))
    refuse(404, "there is no such session; initialize a new one");
  std::shared_ptr<Entry> entry = found->second;
  if (removes) sessions_.erase(found);
  entry->used = Clock::now();
  return entry;
}

void McpSessions::answer(Exchange& exchange, const Caller& caller) {
  const std::string version = exchange.header("mcp-protocol-version");
  if (!version.empty() && !mcp::is_mcp_version(version))
    refuse(400, "the protocol version {} is not supported", version);
  if (exchange.method() == "POST") return post(exchange, caller);
  if (exchange.method() != "DELETE") {
    exchange.add_header("Allow", "POST, DELETE");
    refuse(405, "this server sends nothing unasked");
  }
  close(*find(caller, exchange.header(kSessionHeader), true));
  exchange.reply(204);
}

// Streams cannot be resumed, so a disconnect cancels the client's call.
void McpSessions::post(Exchange& exchange, const Caller& caller) {
  const std::string body = exchange.read_body();
  std::string id = exchange.header(kSessionHeader);
  if (id.empty() && is_initialize_request(body)) {
    auto entry = std::make_shared<Entry>(fork_server_, "m" + random_hex(10), caller,
                                         fleet_.take_slot(caller));
    exchange.add_header(kSessionHeader, id = random_hex(16));
    const std::lock_guard lock(mutex_);
    sessions_[id] = std::move(entry);
  }
  const std::shared_ptr<Entry> entry = find(caller, id, false);
  const mcp::McpSession::Response response = entry->session.accept(body);
  if (!response.reply.is_null())
    return exchange.reply(response.reply["id"].is_null() ? 400 : 200, response.reply);
  if (!response.call) return exchange.reply(202);
  exchange.begin("text/event-stream");
  Clock::time_point last_comment = Clock::now();
  response.call(
      [&](const Json& message) {
        exchange.send("event: message\ndata: " + message.dump() + "\n\n");
      },
      [&] {
        exchange.tick()();
        entry->used = Clock::now();
        if (Clock::now() - last_comment < kEventKeepalive) return;
        last_comment = Clock::now();
        exchange.send(":\n\n");
      });
  exchange.end();
}

void McpSessions::close(Entry& entry) {
  try {
    if (const std::optional<std::string> name = entry.session.close())
      notify_(
          fmt::format("{0} has ended with changes or checkpoints; see `cordon diff {0}`", *name));
  } catch (const Error& error) {
    notify_(fmt::format("warning: cannot end an MCP session: {}", error.what()));
  }
}

void McpSessions::sweep() {
  if (closing_.valid() && closing_.wait_for(std::chrono::seconds(0)) != std::future_status::ready)
    return;
  const std::lock_guard lock(mutex_);
  const auto idle = std::ranges::find_if(sessions_, [](const auto& each) {
    return Clock::now() - each.second->used.load() > kSessionIdleTimeout;
  });
  if (idle == sessions_.end()) return;
  closing_ = std::async(std::launch::async, [this, entry = idle->second]() mutable {
    close(*std::exchange(entry, {}));
  });
  sessions_.erase(idle);
}

void McpSessions::close_all() {
  std::unique_lock lock(mutex_);
  const auto all = std::exchange(sessions_, {});
  lock.unlock();
  for (const auto& [id, entry] : all) close(*entry);
  if (closing_.valid()) closing_.wait();
}

size_t McpSessions::count(const Caller& caller) {
  const std::lock_guard lock(mutex_);
  return std::ranges::count_if(sessions_,
                               [&](const auto& each) { return caller.owns(*each.second); });
}

}  // namespace cordon::serve
