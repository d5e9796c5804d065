// MCP's Streamable HTTP transport. Each session has a sandbox of its own.
#pragma once

#include "mcp/session.h"
#include "serve/fleet.h"

namespace cordon::serve {

class McpSessions {
 public:
  McpSessions(const client::ForkServer& fork_server, Fleet& fleet, workspace::Notify notify)
      : fork_server_(fork_server), fleet_(fleet), notify_(std::move(notify)) {}

  void answer(Exchange& exchange, const Caller& caller);
  // Closes sessions that have been idle for too long. Call it often, from one thread.
  void sweep();
  void close_all();
  [[nodiscard]] size_t count(const Caller& caller);

 private:
  struct Entry {
    Entry(const client::ForkServer& fork_server, const std::string& name, const Caller& caller,
          Fleet::Slot held)
        : owner(caller.name()),
          slot(std::move(held)),
          session(fork_server, name, fork_request::End::Removes::if_empty) {}
    std::string owner;
    Fleet::Slot slot;
    mcp::McpSession session;
    std::atomic<Clock::time_point> used = Clock::now();
  };

  void post(Exchange& exchange, const Caller& caller);
  std::shared_ptr<Entry> find(const Caller& caller, const std::string& id, bool removes);
  void close(Entry& entry);

  const client::ForkServer& fork_server_;
  Fleet& fleet_;
  workspace::Notify notify_;
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Entry>> sessions_;
  std::future<void> closing_;
};

}  // namespace cordon::serve
