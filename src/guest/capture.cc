#include "guest/capture.h"

#include <netinet/in.h>

#include <algorithm>
#include <array>

#include "base/codec.h"
#include "guest/connects.h"
#include "guest/dns.h"
#include "sys/packets.h"
#include "sys/socket.h"

namespace cordon::guest {
namespace {

// Well below the listener's backlog: with a full backlog, connecting a blocking socket would block
// the guest itself.
constexpr size_t kMaxDiverted = 2048;
constexpr size_t kMaxListeners = 512;

// Linux treats the unspecified address (0.0.0.0 or ::) as the local host.
bool is_inside(Address address) {
  return AddressRange{Address::v4(0x7f000000), 104}.contains(address) || address == kLoopback6 ||
         address == Address::v4(0) || address == Address();
}

bool has_own_server(const Endpoint& endpoint) {
  return !try_bind(endpoint, SOCK_STREAM) && errno == EADDRINUSE;
}

std::set<uint16_t> likely_ports(const policy::NetworkAccess& access, const policy::Host& host) {
  constexpr unsigned kWidestRange = 16;
  std::set<uint16_t> ports = {22, 80, 443};
  for (const policy::Rule& rule : access.allow) {
    const unsigned first = rule.target.first_port;
    const unsigned last = rule.target.last_port;
    if (!rule.target.has_host(host) || first == 0 || last - first >= kWidestRange) continue;
    for (unsigned port = first; port <= last; ++port) ports.insert(port);
  }
  std::erase_if(ports, [&](uint16_t port) {
    return access.is_final(access.check_connection({host, port}));
  });
  return ports;
}

Fd connect_inside(uint16_t port) {
  for (const Address address : {kLoopback4, kLoopback6}) {
    Fd socket = try_socket(address, SOCK_STREAM);
    // On loopback, the handshake completes during the first connect, and the second reports the
    // result.
    int error = connect_socket(socket, SocketAddress({address, port}));
    if (error == EINPROGRESS) error = connect_socket(socket, SocketAddress({address, port}));
    // gVisor completes the handshake asynchronously.
    if (pollfd done{socket.get(), POLLOUT, 0}; error == EALREADY && poll(&done, 1, 100) > 0)
      error = socket_option(socket, SOL_SOCKET, SO_ERROR);
    if (error == 0 || error == EALREADY) return socket;
  }
  return {};
}

}  // namespace

Capture::Capture(bool intercepts_connects, Report report)
    : intercepts_connects_(intercepts_connects),
      report_(std::move(report)),
      dns_(try_bind(protocol::kDnsStub, SOCK_DGRAM)) {}

void Capture::open(policy::NetworkAccess access, Fd gateway, bool is_redirected) {
  is_redirected_ = is_redirected;
  const bool was_off = std::exchange(access_, std::move(access)).mode == policy::NetworkMode::none;
  const auto listen = [](const Endpoint& endpoint) {
    Fd socket = try_listen(endpoint);
    if (!socket && endpoint.address.is_v4()) fail_errno("listen at {}", endpoint.text());
    return socket;
  };
  if (gateway) {
    gateway_ = std::move(gateway);
    if (!dns_) fail("cannot answer DNS at {}", protocol::kDnsStub.text());
    for (const uint16_t port : access_.host_ports) {
      for (const Address address : {kLoopback4, kLoopback6}) {
        if (Fd socket = listen({address, port}))
          listeners_.push_back({std::move(socket), {protocol::Tunnel::Kind::host_port, "", port}});
      }
    }
  }
  if (!gateway_ || access_.mode == policy::NetworkMode::none) return;
  if (was_off) listeners_.push_front({listen(protocol::kProxy), {protocol::Tunnel::Kind::proxy}});
  if (was_off && is_redirected_) {
    if (Fd socket = listen({kLoopback6, protocol::kProxy.port}))
      listeners_.push_back({std::move(socket), {protocol::Tunnel::Kind::proxy}});
  }
  if (is_redirected_) return listen_for_loopback_rules();
  listened_on_.clear();
  if (!intercepts_connects_) listen_on_synthetic_addresses();
}

// While the gateway is behind, new connections stay in the accept queue and use no descriptor here.
void Capture::watch(Poller& poller) {
  if (dns_) poller.watch(dns_, POLLIN, [this] { answer_lookup(); });
  if (!gateway_) return;
  if (!outbox_.empty()) return poller.watch(gateway_, POLLOUT, [this] { hand_over(); });
  for (const Listener& listener : listeners_) {
    poller.watch(listener.socket, POLLIN, [this, &listener] {
      if (gateway_) accept_from(listener);
    });
  }
  poller.watch(gateway_, POLLIN, [this] { answer_question(); });
}

bool Capture::flush() {
  for (size_t left = listeners_.size(); gateway_ && left > 0; --left)
    accept_from(listeners_[left - 1]);
  return outbox_.empty();
}

void Capture::answer_lookup() {
  std::array<char, 1024> packet;
  SocketAddress client;
  const ssize_t size =
      recvfrom(dns_.get(), packet.data(), packet.size(), 0, client.get(), &client.size);
  if (size < 0) return;
  const auto question = parse_dns_question({packet.data(), static_cast<size_t>(size)});
  if (!question) return;
  const std::string answer =
      dns_answer(*question, look_up(question->name, question->wants_v4 || question->wants_v6));
  sendto(dns_.get(), answer.data(), answer.size(), 0, client.get(), client.size);
}

std::optional<Address> Capture::look_up(const std::string& name, bool is_for_address) {
  const std::string rooted = "x." + name;
  if (policy::is_subdomain(rooted, "localhost")) return kLoopback4;
  // Test suites rely on .invalid and .arpa names not resolving.
  if (name.empty() || policy::is_subdomain(rooted, "invalid") ||
      policy::is_subdomain(rooted, "arpa")) {
    const auto names_it = [&](const policy::Rule& rule) { return rule.target.has_host({name}); };
    if (name.empty() || std::ranges::none_of(access_.allow, names_it)) return std::nullopt;
  }
  if (access_.is_final(access_.check_lookup(name))) {
    if (is_for_address) report_({name});
    return std::nullopt;
  }
  const Address address = synthetic_addresses_.address_for(name);
  if (!intercepts_connects_ && !is_redirected_) listen_on_synthetic_addresses();
  return address;
}

policy::Host Capture::host_at(Address address) const {
  const std::optional<std::string> name = synthetic_addresses_.name_at(address);
  return name ? policy::Host{*name} : policy::Host{"", address};
}

std::optional<int> Capture::handle_connect(const SeccompNotification& call) noexcept {
  try {
    try {
      return redirect(call);
    } catch (const Error&) {
      listen_on_synthetic_addresses();
      return std::nullopt;
    }
  } catch (const std::exception&) {
    return ENOMEM;
  }
}

std::optional<int> Capture::redirect(const SeccompNotification& call) {
  const std::optional<Endpoint> target = connect_target(call);
  if (!target || target->port == 0) return std::nullopt;
  const policy::Destination to{host_at(target->address), target->port};
  const policy::Verdict denial = access_.check_connection(to);
  // A rule may name the host's loopback, but the workload's own server on that port takes
  // precedence.
  if (!to.host.is_name() && is_inside(target->address) && (denial || has_own_server(*target)))
    return std::nullopt;
  const Fd socket = connect_caller_socket(call);
  if (!socket) return std::nullopt;
  if (!access_.is_final(denial)) return divert(socket, to);
  report_({to.host.text(), to.port});
  return access_.mode == policy::NetworkMode::none ? ENETUNREACH : EACCES;
}

int Capture::divert(FdRef socket, const policy::Destination& to) {
  if (!gateway_ || listeners_.empty()) return ENETDOWN;
  if (diverted_.size() >= kMaxDiverted) return EAGAIN;
  const int family = socket_option(socket, SOL_SOCKET, SO_DOMAIN);
  if (family == AF_INET6) set_socket_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  // Programs call connect again to learn how the first call went.
  SocketAddress peer;
  const bool is_repeated = getpeername(socket.get(), peer.get(), &peer.size) == 0;
  const int error = connect_socket(socket, SocketAddress(protocol::kProxy, family));
  if (const std::optional<Endpoint> client = local_endpoint(socket);
      client && !is_repeated && (error == 0 || error == EINPROGRESS)) {
    diverted_[*client] = {protocol::Tunnel::Kind::direct, to.host.text(), to.port};
    accept_from(listeners_.front());  // so that the gateway dials while the caller wakes
  }
  return error;
}

// The fallback for callers whose `connect` cannot be inspected. The workload can then no longer
// bind these ports on the wildcard address.
void Capture::listen_on_synthetic_addresses() {
  for (const auto& [name, address] : synthetic_addresses_.all()) {
    if (!gateway_ || listeners_.size() >= kMaxListeners) return;
    if (!listened_on_.insert(address).second) continue;
    for (const uint16_t port : likely_ports(access_, {name})) {
      if (Fd socket = try_listen({address, port}))
        listeners_.push_back({std::move(socket), {protocol::Tunnel::Kind::direct, name, port}});
    }
  }
}

// The redirect leaves the loopback alone, but a rule may name the host's. Listening fails where the
// workload already has a server, which then takes precedence.
void Capture::listen_for_loopback_rules() {
  for (const Address address : {kLoopback4, kLoopback6}) {
    const policy::Host host{"", address};
    for (const uint16_t port : likely_ports(access_, host)) {
      if (listeners_.size() >= kMaxListeners) return;
      if (Fd socket = try_listen({address, port})) {
        listeners_.push_back(
            {std::move(socket), {protocol::Tunnel::Kind::direct, host.text(), port}});
      }
    }
  }
}

protocol::Tunnel Capture::tunnel_to_proxy_port(FdRef connection, const Endpoint& client) {
  if (auto diverted = diverted_.extract(client)) return std::move(diverted.mapped());
  const std::optional<Endpoint> target =
      intercepts_connects_ ? std::nullopt : original_destination(connection);
  if (!target || target == local_endpoint(connection)) return {protocol::Tunnel::Kind::proxy};
  return {protocol::Tunnel::Kind::direct, host_at(target->address).text(), target->port};
}

void Capture::accept_from(const Listener& listener) {
  while (gateway_ && outbox_.empty()) {
    Endpoint client;
    Fd connection = try_accept(listener.socket, &client);
    if (!connection) return;
    protocol::Tunnel tunnel = listener.tunnel.kind == protocol::Tunnel::Kind::proxy
                                  ? tunnel_to_proxy_port(connection, client)
                                  : listener.tunnel;
    outbox_.emplace_back(std::move(tunnel), std::move(connection));
    hand_over();
  }
}

void Capture::answer_question() {
  const std::optional<Packet> packet = gateway_ ? receive_packet(gateway_) : std::nullopt;
  if (!packet) return;
  if (packet->bytes.empty()) return close_gateway();
  const auto [ticket, port, synthetic_address] =
      decoded<protocol::GatewayRequest>(packet->bytes, "the gateway's question");
  outbox_.emplace_back(
      protocol::Tunnel{protocol::Tunnel::Kind::answer,
                       synthetic_addresses_.name_at(synthetic_address).value_or(""), port, ticket},
      port != 0 ? connect_inside(port) : Fd());
  hand_over();
}

void Capture::hand_over() {
  for (; !outbox_.empty(); outbox_.pop_front()) {
    const auto& [tunnel, connection] = outbox_.front();
    const int error = send_packet(gateway_, encoded(tunnel), connection);
    if (error == EAGAIN) return;
    if (error != 0 && connection) reset_on_close(connection);
    if (error == EPIPE || error == ECONNRESET) return close_gateway();
  }
}

void Capture::close_gateway() {
  gateway_.close();
  listeners_.clear();
  outbox_.clear();
}

}  // namespace cordon::guest
