#include "gateway/connection.h"

#include "gateway/sniffing.h"

namespace cordon::gateway {

Services::Services(protocol::GatewaySetup& setup)
    : access(setup.access),
      secrets(setup.access.secrets, setup.secret_values),
      secret_max_age(setup.secret_milliseconds),
      idle_timeout(setup.idle_milliseconds),
      supervisor(setup, Fd(protocol::kGatewaySupervisorFd)),
      guest(Fd(protocol::kGatewayGuestFd)),
      dialer(setup, Fd(protocol::kGatewayResolverFd)),
      tls(setup.authority, setup.trust_roots) {
  for (Secret& secret : secrets.all())
    secret.fetched = Clock::time_point(Clock::duration(setup.secrets_fetched));
}

void Services::report_allowed(const policy::Destination& to, std::string detail) {
  supervisor.report({protocol::GatewayEvent::Kind::allowed,
                     {.host = to.host.text(), .port = to.port},
                     std::move(detail)});
}

Clock::time_point Services::head_deadline() const {
  return Clock::now() + std::min<std::chrono::milliseconds>(idle_timeout, std::chrono::seconds(30));
}

void Connection::adopt(Stream& stream, Fd socket) {
  if (is_bridged(socket)) stream.confirm_end = [this] { return services.supervisor.confirm_end(); };
  stream.reset(std::move(socket));
}

Task<> Connection::authorize(policy::Destination wanted, bool is_http) {
  policy::Verdict denial = access().check_connection(wanted);
  if (!denial || access().is_final(denial)) co_return enforce(wanted, denial);
  const protocol::Incident question = Rejection::denied(wanted, *denial).incident;
  denial->reason = co_await services.supervisor.ask(question);
  if (!denial->reason.empty()) enforce(wanted, denial);
  // An HTTP or TLS client that has hung up has given up. A client of another protocol may only have
  // half-closed, and still be waiting for the reply.
  if (client.has_hung_up()) {
    const SniffedProtocol protocol =
        client.is_readable() ? sniff_protocol(client.unread) : SniffedProtocol::unfinished;
    if (is_http || client.unread.empty() || protocol == SniffedProtocol::http ||
        protocol == SniffedProtocol::tls)
      throw Rejection::failed(wanted, "its client had given up before it was approved");
  }
  // The approval may have come as a new rule, which can be narrower than the whole host.
  co_await services.supervisor.synchronize();
  granted.reset();
  if (!services.access.check_connection(wanted)) co_return;
  granted = services.access;
  granted->allow.push_back(policy::parse_rule(wanted.text()));
  enforce(wanted, granted->check_connection(wanted));
}

Task<> Connection::dial(bool is_plain_http) {
  co_await services.supervisor.synchronize();
  route = co_await services.dialer.dial(server, to, is_plain_http);
  services.report_allowed(to, route.address);
}

Task<> Connection::secure(bool offers_http2) {
  try {
    co_await server.start_tls(services.tls.connect_to(to.host, offers_http2),
                              Clock::now() + kDialTimeout);
  } catch (const Error& error) {
    throw Rejection::failed(to, error.what());
  }
}

Task<> Connection::tunnel() {
  return run_both(pump(client, server), pump(server, client), [this] { abort(); });
}

Task<> Connection::refuse(const Rejection& rejection, std::string response) {
  services.report(rejection.incident);
  server.reset();
  if (response.empty()) co_return abort();
  co_await client.write(response);
  co_await client.lingering_close();
}

bool Connection::is_sending() const {
  if (!client) return false;
  if (is_published) return server && (!client.has_ended_writing() || client.unsent() > 0);
  if (server.unsent() > 0) return true;
  if (!server && client.has_ended() && client.unread.empty()) return false;
  return !server.has_ended_writing() && !(is_awaiting_reply && client.unread.empty());
}

void Connection::abort() {
  client.abort();
  server.abort();
}

}  // namespace cordon::gateway
