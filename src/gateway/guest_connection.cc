#include "gateway/guest_connection.h"

#include <netinet/in.h>

#include "base/codec.h"
#include "sys/packets.h"
#include "sys/socket.h"

namespace cordon::gateway {
namespace {

// The guest is not trusted, and reading some other kind of descriptor could block.
bool is_connection(FdRef socket) {
  return (is_bridged(socket) || socket_option(socket, SOL_SOCKET, SO_PROTOCOL) == IPPROTO_TCP) &&
         socket_option(socket, SOL_SOCKET, SO_TYPE) == SOCK_STREAM;
}

}  // namespace

bool is_bridged(FdRef socket) { return socket_option(socket, SOL_SOCKET, SO_DOMAIN) == AF_UNIX; }

Task<std::optional<GuestConnection::Arrival>> GuestConnection::next() {
  for (;;) {
    std::optional<Packet> packet = receive_packet(socket_.fd(), true);
    if (!packet) {
      co_await socket_.wait(Waitable::For::reading);
      continue;
    }
    if (packet->bytes.empty()) co_return std::nullopt;
    Arrival arrival{decoded<protocol::Tunnel>(packet->bytes, "a message from the guest")};
    if (is_connection(packet->descriptor)) arrival.socket = std::move(packet->descriptor);
    if (arrival.tunnel.kind != protocol::Tunnel::Kind::answer) co_return arrival;
    const auto awaited = answers_.find(arrival.tunnel.ticket);
    if (awaited != answers_.end()) awaited->second = std::move(arrival);
    answered_.notify_all();
    co_await yield();
  }
}

Task<GuestConnection::Arrival> GuestConnection::ask(protocol::GatewayRequest question) {
  const uint32_t ticket = question.ticket = ++last_ticket_;
  const std::string packet = encoded(question);
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(30);
  while (send_packet(socket_.fd(), packet) == EAGAIN)
    co_await socket_.wait(Waitable::For::writing, deadline);
  while (!answers_[ticket] && Clock::now() < deadline) co_await answered_.wait(deadline);
  co_return std::move(answers_.extract(ticket).mapped()).value_or(Arrival());
}

Task<Fd> GuestConnection::connect_inside(uint16_t port) {
  const protocol::GatewayRequest question{.port = port};
  Arrival answer = co_await ask(question);
  co_return std::move(answer.socket);
}

Task<policy::Host> GuestConnection::resolve_synthetic(policy::Host host) {
  if (host.is_name() || !protocol::is_synthetic(host.address)) co_return host;
  const protocol::GatewayRequest question{.synthetic_address = host.address};
  const Arrival answer = co_await ask(question);
  co_return policy::parse_host(answer.tunnel.host).value_or(host);
}

}  // namespace cordon::gateway
