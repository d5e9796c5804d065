#include "gateway/forwarding.h"

#include "gateway/http2_relay.h"
#include "gateway/http_relay.h"
#include "gateway/sniffing.h"

namespace cordon::gateway {
namespace {

using namespace std::chrono_literals;

bool is_unfinished(SniffedProtocol protocol) {
  return protocol == SniffedProtocol::unfinished || protocol == SniffedProtocol::unfinished_request;
}

[[noreturn]] void deny(const policy::Destination& to, std::string reason) {
  throw Rejection::denied(to, {std::move(reason)});
}

Task<> dial_if_needed(Connection& connection) {
  if (!connection.server) co_await connection.dial(false);
}

Task<SniffedProtocol> read_protocol(Connection& connection) {
  Stream& client = connection.client;
  while (connection.server && !client.is_readable()) {
    if (connection.server.is_readable()) co_return SniffedProtocol::unfinished;
    co_await client.wait_with(connection.server);
  }
  const bool must_know = connection.to.is_web_port() || !connection.server;
  const Clock::time_point deadline = connection.services.head_deadline();
  for (;;) {
    const SniffedProtocol protocol = sniff_protocol(client.unread);
    const bool waits = protocol == SniffedProtocol::unfinished_request ||
                       (protocol == SniffedProtocol::unfinished && must_know);
    if (!waits) co_return protocol;
    const bool has_more = co_await client.fill(deadline);
    if (!has_more) co_return SniffedProtocol::unfinished;
  }
}

Task<ClientHello> check_hello(Connection& connection) {
  const policy::Destination& to = connection.to;
  const Clock::time_point deadline = connection.services.head_deadline();
  std::optional<ClientHello> hello;
  try {
    while (!(hello = parse_client_hello(connection.client.unread))) {
      const bool has_more = co_await connection.client.fill(deadline);
      if (!has_more) fail("its TLS hello was cut short");
    }
  } catch (const Error& error) {
    deny(to, error.what());
  }
  const policy::NetworkAccess& access = connection.access();
  if (!hello->server_name) {
    // Servers on these ports commonly host many names.
    const bool needs_name = to.host.is_name() || access.mode == policy::NetworkMode::internet;
    if (needs_name && access.checks_names(to) && to.is_web_port() && !access.intercepts_tls(to))
      deny(to, "its TLS hello names no server");
    co_return *hello;
  }
  const std::optional<policy::Host> named = policy::parse_host(*hello->server_name);
  if (!named) deny(to, "its TLS hello has a malformed server name");
  enforce(to, access.check_name(to, *named));
  co_return *hello;
}

// Both sides speak the same version of HTTP, so the server chooses first. Returns why it could not
// be reached, which the client's first request is then told.
Task<std::optional<Rejection>> offer_http2(Connection& connection) {
  try {
    co_await dial_if_needed(connection);
    co_await connection.secure(true);
    co_return std::nullopt;
  } catch (const Rejection& rejection) {
    connection.server.reset();
    co_return rejection;
  }
}

Task<> forward_tls(Connection& connection) {
  Services& services = connection.services;
  std::optional<Rejection> rejection;
  ClientHello hello;
  try {
    hello = co_await check_hello(connection);
    if (!connection.access().intercepts_tls(connection.to)) co_await dial_if_needed(connection);
  } catch (const Rejection& thrown) {
    rejection = thrown;
  }
  if (rejection)
    co_return co_await connection.refuse(*rejection, tls_alert(rejection->incident.is_denial));
  if (!connection.access().intercepts_tls(connection.to)) co_return co_await connection.tunnel();
  if (hello.offers_http2) rejection = co_await offer_http2(connection);
  try {
    co_await connection.client.start_tls(
        services.tls.accept_as(connection.to.host, connection.server.speaks_http2()),
        services.head_deadline());
  } catch (const Error& error) {
    const char* hint = "a client must speak HTTP and trust the CA in $SSL_CERT_FILE";
    services.report(
        Rejection::failed(connection.to, fmt::format("{} ({})", hint, error.what())).incident);
    co_return;
  }
  if (!connection.client.speaks_http2()) co_return co_await relay_http(connection, true);
  if (!rejection && !connection.server.speaks_http2())
    rejection =
        Rejection::failed(connection.to, "the client speaks only HTTP/2, and the server does not");
  co_await relay_http2(connection, rejection);
}

// Forwards a stream whose protocol is still unknown, because the server spoke first or the client
// paused. Denies it if it turns out to be HTTP or TLS, whose host name would go unchecked.
Task<> pump_while_sniffing(Connection& connection) {
  Stream& client = connection.client;
  const bool is_strict = connection.to.is_web_port();
  for (size_t sent = 0;;) {
    const SniffedProtocol protocol = sniff_protocol(client.unread);
    if (protocol == SniffedProtocol::http || protocol == SniffedProtocol::tls ||
        (protocol == SniffedProtocol::other && is_strict))
      deny(connection.to, "the client began in a way that hides which host it asks for");
    if (!is_unfinished(protocol)) {
      client.unread.erase(0, sent);
      break;
    }
    if (!is_strict) {
      const std::string piece = client.unread.substr(std::exchange(sent, client.unread.size()));
      co_await connection.server.write(piece);
    }
    const bool has_more = co_await client.fill();
    if (!has_more) co_return connection.server.end_writing();
  }
  co_await pump(client, connection.server);
}

Task<> forward_other(Connection& connection, SniffedProtocol protocol) {
  const policy::Destination& to = connection.to;
  if (connection.client.has_ended() && connection.client.unread.empty() && !connection.server)
    co_return;
  if (connection.access().checks_requests(to))
    deny(to, "it has rules for methods or paths, so only HTTP/1, or HTTP/2 in TLS, may pass");
  if (protocol == SniffedProtocol::other && to.is_web_port())
    deny(to, "only HTTP/1, TLS and SSH may pass on ports 80 and 443");
  co_await dial_if_needed(connection);
  co_await run_both(pump_while_sniffing(connection), pump(connection.server, connection.client),
                    [&connection] { connection.abort(); });
}

// Sends the rejection in the client's own protocol if that is HTTP or TLS. Any other client gets a
// reset.
Task<> send_refusal(Connection& connection, Rejection rejection) {
  connection.services.report(rejection.incident);
  if (connection.client.unread.empty()) co_await connection.client.fill(Clock::now() + 200ms);
  const SniffedProtocol protocol = sniff_protocol(connection.client.unread);
  std::string response;
  if (protocol == SniffedProtocol::http) response = rejection.http_reply();
  if (protocol == SniffedProtocol::tls) response = tls_alert(rejection.incident.is_denial);
  co_await connection.refuse(rejection, std::move(response));
}

}  // namespace

Task<> open_destination(Connection& connection) {
  const Services& services = connection.services;
  const policy::Destination& to = connection.to;
  co_await connection.authorize(to);
  if (connection.access().checks_requests(to) || services.dialer.depends_on_protocol(to)) co_return;
  co_await dial_if_needed(connection);
}

Task<> forward_traffic(Connection& connection) {
  if (connection.server && !connection.access().checks_names(connection.to))
    co_return co_await connection.tunnel();
  const SniffedProtocol protocol = co_await read_protocol(connection);
  if (protocol == SniffedProtocol::tls) co_return co_await forward_tls(connection);
  if (protocol == SniffedProtocol::http) co_return co_await relay_http(connection, true);
  co_await forward_other(connection, protocol);
}

Task<> serve_direct(Connection& connection) {
  std::optional<Rejection> rejection;
  try {
    co_await open_destination(connection);
  } catch (const Rejection& thrown) {
    rejection = thrown;
  }
  if (rejection) co_return co_await send_refusal(connection, *rejection);
  co_await forward_traffic(connection);
}

}  // namespace cordon::gateway
