// Who may ask for what, and how a failure is told.
#pragma once

#include "serve/mcp_route.h"

namespace cordon {

class Router {
 public:
  Router(const ServiceSettings& settings, const Steward& steward, const Notify& notify)
      : settings_(settings), fleet_(settings, steward, notify), mcp_(steward, fleet_, notify) {}

  // Reads a request and answers it. `on_admitted` is called once it has shown a key or a token.
  // Throws only Hangup.
  void answer(Exchange& exchange, const std::function<void()>& on_admitted);
  void sweep();
  // The sandboxes of MCP sessions end. The others run on, for the next server.
  void close() { mcp_.close_all(); }

 private:
  void route(Exchange& exchange, const std::function<void()>& on_admitted);
  std::shared_ptr<Tenant> admit_visitor(Exchange& exchange);
  void visit(Exchange& exchange, Tenant& tenant);
  std::string metrics();

  const ServiceSettings& settings_;
  Fleet fleet_;
  McpSessions mcp_;
  Rate rate_;
  Quota visits_;
  std::mutex mutex_;
  std::map<int, uint64_t> answers_;  // by status
};

}  // namespace cordon
