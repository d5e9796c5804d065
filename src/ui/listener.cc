#include "ui/listener.h"

#include "base/error.h"
#include "protocol/page_port.h"
#include "sys/poller.h"

namespace cordon::ui {
namespace {

Fd try_listen_marked(const Endpoint& endpoint) {
  Fd socket = try_bind(endpoint, SOCK_STREAM);
  if (!socket) return socket;
  protocol::mark_as_page(socket);
  if (listen(socket.get(), SOMAXCONN) < 0) socket.close();
  return socket;
}

// A firewall rule can rewrite the segment size.
void check_is_recognised(const Endpoint& endpoint) {
  const Fd client = try_socket(endpoint.address, SOCK_STREAM);
  connect_socket(client, SocketAddress(endpoint));
  Poller poller;
  poller.watch(client, POLLOUT, [] {});
  poller.wait(Clock::now() + std::chrono::seconds(5));
  if (!protocol::is_connected_to_page(client))
    fail(
        "cannot keep sandboxes away from the page, as connections to {} fail or have their TCP "
        "segment size changed; look for a firewall rule on the loopback",
        endpoint.text());
}

}  // namespace

Fd listen_for_page(const protocol::PageSettings& settings) {
  Endpoint endpoint = settings.endpoint;
  if (!settings.has_port) endpoint.port = protocol::kFirstPagePort;
  for (;; ++endpoint.port) {
    if (Fd socket = try_listen_marked(endpoint)) {
      check_is_recognised(local_endpoint(socket).value());
      return socket;
    }
    if (errno != EADDRINUSE || settings.has_port || endpoint.port == protocol::kLastPagePort)
      fail("cannot listen at {}: {}; choose another address with --listen", endpoint.text(),
           describe_errno(errno));
  }
}

}  // namespace cordon::ui
