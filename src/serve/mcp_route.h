// MCP's Streamable HTTP transport. Each session has a sandbox of its own.
#pragma once

#include "mcp/session.h"
#include "serve/fleet.h"

namespace cordon::serve {

class McpSessions {
 public:
  McpSessions(const client::ForkServer& fork_server, Fleet& fleet, workspace::Notify notify)
      : fork_server_(fork_server), fleet_(fleet), notify_(std::move(notify)) {}

  void answer(Exchange& exchange);
  // Closes sessions that have been idle for too long. Call it often, from one thread.
  void sweep();
  void close_all();
  [[nodiscard]] size_t count();

 private:
  struct Entry {
    Entry(const client::ForkServer& fork_server, const std::string& name, Fleet::Slot held)
        : slot(std::move(held)), session(fork_server, name, fork_request::End::Removes::if_empty) {}
    Fleet::Slot slot;
    mcp::McpSession session;
    std::atomic<Clock::time_point> used = Clock::now();
  };

  void post(Exchange& exchange);
  std::shared_ptr<Entry> find(const std::string& id, bool removes);
  void close(Entry& entry);

  const client::ForkServer& fork_server_;
  Fleet& fleet_;
  workspace::Notify notify_;
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Entry>> sessions_;
  std::future<void> closing_;
};

}  // namespace cordon::serve
