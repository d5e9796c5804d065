#include "gateway/proxy.h"

#include "gateway/http_relay.h"
#include "gateway/passage.h"
#include "sys/text.h"

namespace cordon {
namespace {

// RFC 1928.
constexpr char kSocksVersion = 5;
enum SocksReply : char { granted = 0, not_allowed = 2, unreachable = 4, not_supported = 7 };

std::string socks_reply(SocksReply code) { return {kSocksVersion, code, 0, 1, 0, 0, 0, 0, 0, 0}; }

Task<std::string> take_counted(Stream& client, Clock::time_point deadline) {
  const std::string count = co_await client.take(1, deadline);
  co_return co_await client.take(big_endian(count), deadline);
}

Task<Destination> read_socks_request(Stream& client, Clock::time_point deadline) {
  co_await client.take(1, deadline);
  const std::string methods = co_await take_counted(client, deadline);
  const bool needs_password = methods.find('\0') == std::string::npos;
  const std::string choice = {kSocksVersion, needs_password ? '\xff' : '\0'};
  co_await client.write(choice);
  if (needs_password) fail("the client insists on a password");

  const std::string head = co_await client.take(4, deadline);
  std::optional<Host> host;
  if (head[3] == 3) {
    const std::string name = co_await take_counted(client, deadline);
    host = parse_host(name);
  } else if (head[3] == 1 || head[3] == 4) {
    const std::string bytes = co_await client.take(head[3] == 1 ? 4 : 16, deadline);
    host = Host{"", head[3] == 1
                        ? Address::v4(big_endian(bytes))
                        : Address{big_endian(bytes.substr(0, 8)), big_endian(bytes.substr(8))}};
  }
  const std::string port = co_await client.take(2, deadline);
  if (head[0] != kSocksVersion || head[1] != 1)
    throw Refusal::denied({}, {"SOCKS5 is offered for outgoing TCP only"}, 405);
  if (!host || big_endian(port) == 0) throw Refusal::denied({}, {"its host or port is malformed"});
  co_return Destination{*host, static_cast<uint16_t>(big_endian(port))};
}

Task<> serve_socks(Connection& connection) {
  std::optional<Refusal> refusal;
  try {
    connection.to =
        co_await read_socks_request(connection.client, connection.services.head_deadline());
    connection.to.host = co_await connection.services.guest.meaning_of(connection.to.host);
    co_await open_passage(connection);
  } catch (const Refusal& thrown) {
    refusal = thrown;
  }
  if (refusal) {
    const SocksReply denial = refusal->status == 405 ? not_supported : not_allowed;
    co_return co_await connection.refuse(
        *refusal, socks_reply(refusal->incident.is_denial ? denial : unreachable));
  }
  const std::string reply = socks_reply(granted);
  co_await connection.client.write(reply);
  co_await carry(connection);
}

Task<> serve_http(Connection& connection) {
  MessageReader request(MessageReader::Kind::request);
  std::optional<Refusal> refusal;
  try {
    const bool has_request =
        co_await connection.client.read_head(request, connection.services.head_deadline());
    if (!has_request) co_return;
    if (request.head().method != "CONNECT")
      co_return co_await relay_http(connection, false, std::move(request));
    const std::optional<Destination> to = parse_destination(request.head().target);
    if (!to || to->port == 0) throw BadMessage("CONNECT needs a valid host and port", 400);
    connection.to = *to;
    connection.to.host = co_await connection.services.guest.meaning_of(to->host);
    co_await open_passage(connection);
  } catch (const Refusal& thrown) {
    refusal = thrown;
  } catch (const BadMessage& bad) {
    refusal = Refusal::denied({}, {bad.what()}, bad.code());
  }
  if (refusal) co_return co_await connection.refuse(*refusal, refusal->http_reply());
  co_await connection.client.write("HTTP/1.1 200 Connection established\r\n\r\n");
  co_await carry(connection);
}

}  // namespace

Task<> serve_proxy(Connection& connection) {
  const bool has_spoken = co_await connection.client.fill();
  if (!has_spoken) co_return;
  if (connection.client.unread[0] == kSocksVersion) co_return co_await serve_socks(connection);
  co_await serve_http(connection);
}

}  // namespace cordon
