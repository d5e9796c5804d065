// MCP's Streamable HTTP transport. Up to version 2025-11-25, each session has a sandbox of its own.
// Later there are no sessions: a tool creates a sandbox, and each call names one.
#pragma once

#include "serve/mcp_sandboxes.h"

namespace cordon::serve {

class McpRoute {
 public:
  explicit McpRoute(McpSandboxes& sandboxes) : sandboxes_(sandboxes) {}

  void answer(Exchange& exchange, const Caller& caller);
  // Ends the streams that clients listen to, which would otherwise delay the server's exit.
  void end_streams() { is_closing_ = true; }

 private:
  void post_in_session(Exchange& exchange, const Caller& caller, const mcp::McpRequest& request);
  void post_stateless(Exchange& exchange, const Caller& caller, const mcp::McpRequest& request);
  void listen(Exchange& exchange, const Caller& caller);

  McpSandboxes& sandboxes_;
  Quota streams_;
  std::atomic<bool> is_closing_ = false;
};

}  // namespace cordon::serve
