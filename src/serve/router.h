// Authenticates and routes requests, and turns failures into error replies.
#pragma once

#include "serve/mcp_route.h"
#include "serve/previews.h"
#include "serve/prometheus.h"
#include "serve/server.h"
#include "serve/templates/templates.h"
#include "serve/wrong_keys.h"

namespace cordon::serve {

class Router : public Handler {
 public:
  Router(const protocol::ServiceSettings& settings, const client::ForkServer& fork_server,
         const workspace::Notify& notify)
      : settings_(settings),
        keys_(settings, fork_server, notify),
        wrong_keys_(notify),
        fleet_(settings, keys_, fork_server, notify),
        templates_(settings, keys_, fork_server, fleet_, notify),
        mcp_sandboxes_(fork_server, fleet_,
                       std::chrono::milliseconds(settings.mcp_idle_milliseconds), notify),
        mcp_(mcp_sandboxes_),
        previews_(settings, fleet_, instance_requests_, kMaxSandboxRequests),
        prometheus_(keys_, fleet_, fork_server,
                    [this](const Caller& owner) { return mcp_sandboxes_.count(owner); }) {}

  void answer(Exchange& exchange, const std::function<void()>& on_authenticated) override;
  void sweep() override;
  void begin_closing() override {
    fleet_.events().close();
    templates_.close();
    mcp_.end_streams();
  }
  // Ends the sandboxes of MCP sessions. The next server adopts the others.
  void close() override;

 private:
  // Limits on concurrent requests to one sandbox and to all. They are below the connection limit,
  // which leaves room for other sandboxes and for requests with the server's key.
  static constexpr size_t kMaxRequestsPerSandbox = 128;
  static constexpr size_t kMaxSandboxRequests = 896;

  void route(Exchange& exchange, const Admit& admit);
  std::shared_ptr<Instance> authenticate_instance(Exchange& exchange, const Admit& admit);
  void route_instance(Exchange& exchange, Instance& instance);

  const protocol::ServiceSettings& settings_;
  Keys keys_;
  WrongKeys wrong_keys_;
  Fleet fleet_;
  Templates templates_;
  McpSandboxes mcp_sandboxes_;
  McpRoute mcp_;
  Quota instance_requests_;
  Previews previews_;
  Prometheus prometheus_;
};

}  // namespace cordon::serve
