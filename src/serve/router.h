// Authenticates and routes requests, and turns failures into error replies.
#pragma once

#include "serve/mcp_route.h"
#include "serve/previews.h"
#include "serve/server.h"
#include "serve/templates/templates.h"

namespace cordon::serve {

class Router : public Handler {
 public:
  Router(const protocol::ServiceSettings& settings, const client::ForkServer& fork_server,
         const workspace::Notify& notify)
      : settings_(settings),
        keys_(settings),
        fleet_(settings, keys_, fork_server, notify),
        templates_(settings, keys_, fork_server, fleet_, notify),
        mcp_(fork_server, fleet_, notify),
        previews_(settings, fleet_, instance_requests_, kMaxSandboxRequests) {}

  void answer(Exchange& exchange, const std::function<void()>& on_authenticated) override;
  void sweep() override;
  void begin_closing() override { templates_.close(); }
  // Ends the sandboxes of MCP sessions. The others keep running, for the next server to adopt.
  void close() override { mcp_.close_all(); }

 private:
  // Limits on concurrent requests to one sandbox and to all. They are below the connection limit,
  // which leaves room for other sandboxes and for requests with the server's key.
  static constexpr size_t kMaxRequestsPerSandbox = 128;
  static constexpr size_t kMaxSandboxRequests = 896;

  void route(Exchange& exchange, const std::function<void()>& on_authenticated);
  std::shared_ptr<Instance> authenticate_instance(Exchange& exchange);
  void route_instance(Exchange& exchange, Instance& instance);
  std::string metrics(const Caller& caller);

  const protocol::ServiceSettings& settings_;
  Keys keys_;
  Fleet fleet_;
  Templates templates_;
  McpSessions mcp_;
  Rate rate_;
  Quota instance_requests_;
  Previews previews_;
  std::mutex mutex_;
  std::map<int, uint64_t> answers_;  // reply counts, by HTTP status
};

}  // namespace cordon::serve
