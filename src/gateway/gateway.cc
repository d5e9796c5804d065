#include "gateway/gateway.h"

#include <unistd.h>

#include <algorithm>

#include "gateway/forwarding.h"
#include "gateway/proxy.h"
#include "sys/helper.h"
#include "sys/packets.h"
#include "sys/socket.h"

namespace cordon::gateway {
namespace {

void exit_if_failed(const std::exception_ptr& thrown) {
  try {
    if (thrown) std::rethrow_exception(thrown);
  } catch (const std::exception& error) {
    exit_helper(error.what());
  }
}

using namespace std::chrono_literals;
using For = Waitable::For;

constexpr size_t kMaxConnections = 4096;
constexpr size_t kSpareDescriptors = 64;
// These timeouts apply after the sandbox has ended. The first is short, because a client that gave
// up on an unreachable server leaves a pending dial behind.
constexpr auto kLastDialTimeout = 2s;
constexpr auto kUploadStallTimeout = 15s;

protocol::Incident subject_of(const Connection& connection) {
  const policy::Destination& to = connection.to;
  return {.is_denial = false, .host = to.port == 0 ? "" : to.host.text(), .port = to.port};
}

// If one of these loops fails, the gateway ends, and the network is closed.
void spawn_vital(Task<> task) {
  spawn(std::move(task), [](const std::exception_ptr& thrown) {
    exit_if_failed(thrown);
    _exit(0);
  });
}

Task<> serve(Connection& connection, protocol::Tunnel tunnel) {
  if (tunnel.kind == protocol::Tunnel::Kind::proxy) co_return co_await serve_proxy(connection);
  if (tunnel.kind == protocol::Tunnel::Kind::host_port) {
    connection.to = policy::Destination{policy::Host{"localhost"}, tunnel.port};
    const Address address =
        co_await connection.services.dialer.dial_host_port(connection.server, tunnel.port);
    connection.services.report_allowed(connection.to, address.text());
    co_return co_await connection.tunnel();
  }
  const std::optional<policy::Host> host = policy::parse_host(tunnel.host);
  if (!host || tunnel.port == 0) fail("the guest named no valid destination");
  connection.to = policy::Destination{*host, tunnel.port};
  co_await serve_direct(connection);
}

Task<> serve_published(Connection& connection, uint16_t port) {
  connection.is_published = true;
  connection.services.supervisor.report({protocol::GatewayEvent::Kind::inbound, {.port = port}});
  Fd inside = co_await connection.services.guest.connect_inside(port);
  if (!inside) fail("nothing listens on port {} inside", port);
  connection.adopt(connection.server, std::move(inside));
  co_await connection.tunnel();
}

}  // namespace

Gateway::Gateway(protocol::GatewaySetup& setup, size_t max_descriptors)
    : setup_(setup),
      services_(setup),
      max_connections_(std::min(
          kMaxConnections, (max_descriptors -
                            std::min(max_descriptors, kSpareDescriptors + setup.published.size())) /
                               2)) {}

void Gateway::start() {
  services_.supervisor.on_listener = [this](Fd listener, uint16_t port) {
    max_connections_ -= std::min<size_t>(max_connections_, 1);
    spawn_vital(accept_published(std::move(listener), port));
  };
  services_.supervisor.on_inbound = [this](Fd client, uint16_t port) {
    admit(std::move(client), [&](Connection& each) { return serve_published(each, port); });
  };
  spawn(receive_tunnels(), [](const std::exception_ptr& thrown) { exit_if_failed(thrown); });
  spawn_vital(services_.dialer.receive_answers());
  spawn_vital(services_.supervisor.listen());
  spawn_vital(services_.supervisor.deliver());
  spawn_vital(close_idle());
  spawn_vital(finish());
  int fd = protocol::kGatewayFirstListenerFd;
  for (const uint16_t port : setup_.published) spawn_vital(accept_published(Fd(fd++), port));
}

void Gateway::admit(Fd socket, const std::function<Task<>(Connection&)>& serve_it) {
  if (connections_.size() >= max_connections_) {
    reset_on_close(socket);
    return services_.report(
        {.why = {fmt::format("{} are open, which is the limit", max_connections_)}});
  }
  const auto connection = connections_.insert(connections_.end(), Connection{services_});
  connection->adopt(connection->client, std::move(socket));
  spawn(serve_it(*connection), [this, connection](const std::exception_ptr& thrown) {
    try {
      if (thrown) std::rethrow_exception(thrown);
    } catch (const Rejection& rejection) {
      services_.report(rejection.incident);
      connection->abort();
    } catch (const std::exception&) {
      connection->abort();
    }
    connections_.erase(connection);
    connection_ended_.notify_all();
  });
}

Task<> Gateway::receive_tunnels() {
  for (;;) {
    std::optional<GuestConnection::Arrival> arrival = co_await services_.guest.next();
    if (!arrival) break;
    co_await services_.supervisor.synchronize();
    if (arrival->socket)
      admit(std::move(arrival->socket),
            [&](Connection& each) { return serve(each, arrival->tunnel); });
    co_await yield();
  }
  has_guest_ = false;
  services_.supervisor.begin_finishing();
  connection_ended_.notify_all();
}

Task<> Gateway::accept_published(Fd socket, uint16_t port) {
  Waitable listener(std::move(socket));
  for (;;) {
    if (Fd client = try_accept(listener.fd()))
      admit(std::move(client), [&](Connection& each) { return serve_published(each, port); });
    co_await listener.wait(For::reading);
  }
}

Task<> Gateway::close_idle() {
  const std::chrono::milliseconds limit = services_.idle_timeout;
  for (Notifier timer;;) {
    co_await timer.wait(Clock::now() + std::clamp<std::chrono::milliseconds>(limit / 8, 10ms, 10s));
    for (Connection& connection : connections_) {
      const auto last =
          std::max(connection.client.last_activity(), connection.server.last_activity());
      if (Clock::now() - last < limit || !connection.client) continue;
      if (connection.to.port != 0) {
        services_.report(
            Rejection::denied(connection.to, {"it was silent for longer than --idle-timeout"})
                .incident);
      }
      connection.abort();
    }
  }
}

// Drains uploads, because a command may write, close and exit before any of its data has left the
// host. Where connections are carried over the channel, draining starts while the guest still holds
// such data.
Task<> Gateway::finish() {
  SupervisorConnection& supervisor = services_.supervisor;
  co_await supervisor.await_finishing();
  const Clock::time_point start = Clock::now();
  for (Clock::time_point last_report = start;;) {
    for (Connection& connection : connections_) abort_if_stalled(connection, start);
    const auto sending = std::ranges::find_if(connections_, &Connection::is_sending);
    if (sending == connections_.end() && (!has_guest_ || supervisor.should_abort_uploads())) break;
    if (sending != connections_.end() && Clock::now() - last_report >= 1s) {
      last_report = Clock::now();
      supervisor.report({protocol::GatewayEvent::Kind::sending, subject_of(*sending)});
    }
    co_await connection_ended_.wait(Clock::now() + (Clock::now() - start < 100ms ? 2ms : 20ms));
  }
  for (Connection& connection : connections_) connection.outside().end_writing();
  co_await supervisor.flush();
}

void Gateway::abort_if_stalled(Connection& connection, Clock::time_point since) {
  if (!connection.is_sending()) return;
  const Stream& outside = connection.outside();
  // The kernel wakes a writer only when much of its buffer is free, which a slow reader delays.
  if (const size_t unsent = outside.unsent();
      std::exchange(connection.last_unsent, unsent) != unsent)
    connection.last_progress = Clock::now();
  const auto stalled =
      Clock::now() - std::max({since, connection.last_progress, outside.last_write()});
  protocol::Incident incident = subject_of(connection);
  if (services_.supervisor.should_abort_uploads()) {
    incident.why.reason = "the run was ended first";
  } else if (!outside.is_connected() && stalled > kLastDialTimeout) {
    incident.why.reason = "the connection was never established";
  } else if (stalled > kUploadStallTimeout) {
    incident.why.reason =
        fmt::format("the other side read nothing for {} s", kUploadStallTimeout.count());
  } else {
    return;
  }
  incident.why.reason.insert(0, "not all that the command sent was delivered, as ");
  services_.supervisor.report({protocol::GatewayEvent::Kind::cut, std::move(incident)});
  connection.abort();
}

}  // namespace cordon::gateway
