#include "gateway/proxy.h"

#include "gateway/forwarding.h"
#include "gateway/http_relay.h"
#include "gateway/socks.h"

namespace cordon::gateway {
namespace {

enum SocksReply : char { granted = 0, not_allowed = 2, unreachable = 4, not_supported = 7 };

std::string socks_reply(SocksReply code) { return {kSocksVersion, code, 0, 1, 0, 0, 0, 0, 0, 0}; }

template <typename Parsed>
Task<Parsed> read_socks(Stream& client, std::optional<Parsed> (*take)(std::string_view&),
                        Clock::time_point deadline) {
  for (;;) {
    std::string_view rest = client.unread;
    const std::optional<Parsed> parsed = take(rest);
    client.unread.erase(0, client.unread.size() - rest.size());
    if (parsed) co_return *parsed;
    const bool has_more = co_await client.fill(deadline);
    if (!has_more) fail("the client has left");
  }
}

Task<policy::Destination> read_socks_request(Stream& client, Clock::time_point deadline) {
  const SocksGreeting greeting = co_await read_socks(client, take_socks_greeting, deadline);
  const std::string choice = {kSocksVersion, greeting.needs_password ? '\xff' : '\0'};
  co_await client.write(choice);
  if (greeting.needs_password) fail("the client insists on a password");

  const SocksRequest request = co_await read_socks(client, take_socks_request, deadline);
  if (!request.is_connect)
    throw Rejection::denied({}, {"SOCKS5 is offered for outgoing TCP only"}, 405);
  if (!request.to) throw Rejection::denied({}, {"its host or port is malformed"});
  co_return *request.to;
}

Task<> serve_socks(Connection& connection) {
  std::optional<Rejection> rejection;
  try {
    connection.to =
        co_await read_socks_request(connection.client, connection.services.head_deadline());
    connection.to.host = co_await connection.services.guest.resolve_synthetic(connection.to.host);
    co_await open_destination(connection);
  } catch (const Rejection& thrown) {
    rejection = thrown;
  }
  if (rejection) {
    const SocksReply denial = rejection->status == 405 ? not_supported : not_allowed;
    co_return co_await connection.refuse(
        *rejection, socks_reply(rejection->incident.is_denial ? denial : unreachable));
  }
  const std::string reply = socks_reply(granted);
  co_await connection.client.write(reply);
  co_await forward_traffic(connection);
}

Task<> serve_http(Connection& connection) {
  MessageReader request(MessageReader::Kind::request);
  std::optional<Rejection> rejection;
  try {
    const bool has_request =
        co_await connection.client.read_head(request, connection.services.head_deadline());
    if (!has_request) co_return;
    if (request.head().method != "CONNECT")
      co_return co_await relay_http(connection, false, std::move(request));
    const std::optional<policy::Destination> to = policy::parse_destination(request.head().target);
    if (!to || to->port == 0) throw BadMessage("CONNECT needs a valid host and port", 400);
    connection.to = *to;
    connection.to.host = co_await connection.services.guest.resolve_synthetic(to->host);
    co_await open_destination(connection);
  } catch (const Rejection& thrown) {
    rejection = thrown;
  } catch (const BadMessage& bad) {
    rejection = Rejection::denied({}, {bad.what()}, bad.code());
  }
  if (rejection) co_return co_await connection.refuse(*rejection, rejection->http_reply());
  co_await connection.client.write("HTTP/1.1 200 Connection established\r\n\r\n");
  co_await forward_traffic(connection);
}

}  // namespace

Task<> serve_proxy(Connection& connection) {
  const bool has_data = co_await connection.client.fill();
  if (!has_data) co_return;
  if (connection.client.unread[0] == kSocksVersion) co_return co_await serve_socks(connection);
  co_await serve_http(connection);
}

}  // namespace cordon::gateway
