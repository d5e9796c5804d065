#include "guest/capture.h"

#include <netinet/in.h>

#include <algorithm>
#include <array>

#include "base/codec.h"
#include "guest/connects.h"
#include "guest/dns.h"
#include "guest/syn_packets.h"
#include "policy/address_kind.h"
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

bool can_listen_on_public_addresses() {
  constexpr Address kSample{0, protocol::kSyntheticRange.base.low + 2};
  static const bool kCan = static_cast<bool>(try_bind({kSample, 0}, SOCK_STREAM));
  return kCan;
}

bool listen_at(FdRef socket, const Endpoint& endpoint) {
  set_socket_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  SocketAddress address(endpoint);
  return bind(socket.get(), address.get(), address.size) == 0 &&
         listen(socket.get(), SOMAXCONN) == 0;
}

// While the loopback is tapped, a SYN to a closed port would wait for the guest itself.
Fd connect_inside(uint16_t port, bool taps_loopback) {
  for (const Address address : {kLoopback4, kLoopback6}) {
    if (taps_loopback && !has_own_server({address, port})) continue;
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
    : sees_every_connect_(intercepts_connects),
      report_(std::move(report)),
      dns_(try_bind(protocol::kDnsStub, SOCK_DGRAM)) {}

void Capture::open(policy::NetworkAccess access, Fd gateway, confine::SynTap tap) {
  if (tap) {
    tap_ = std::move(tap);
    sees_every_connect_ = true;
  }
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
  if (tap_) {
    if (was_off) open_tap();
    return tap_loopback_if_allowed();
  }
  if (was_off) listeners_.push_front({listen(protocol::kProxy), {protocol::Tunnel::Kind::proxy}});
  listened_on_.clear();
  if (!sees_every_connect_) listen_on_synthetic_addresses();
}

void Capture::open_tap() {
  for (confine::SynTap::Family& family : tap_.families) {
    const Endpoint endpoint{family.loopback, protocol::kProxy.port};
    if (listen_at(family.listener, endpoint)) {
      listeners_.push_back({std::move(family.listener), {protocol::Tunnel::Kind::proxy}});
    } else if (endpoint.address.is_v4()) {
      fail_errno("listen at {}", endpoint.text());
    }
  }
}

void Capture::tap_loopback_if_allowed() {
  const auto names_loopback = [](const policy::Rule& rule) {
    return rule.target.kind == policy::HostPattern::Kind::range &&
           policy::kind_of(rule.target.range.base) == policy::AddressKind::loopback;
  };
  if (taps_loopback_ || std::ranges::none_of(access_.allow, names_loopback)) return;
  taps_loopback_ = true;
  for (const confine::SynTap::Family& family : tap_.families)
    listen_at(family.loopback_switch, {family.switch_address, protocol::kProxy.port});
}

// While the gateway is behind, new connections stay in the accept queue and use no descriptor here.
void Capture::watch(Poller& poller) {
  for (const Fd* socket : {&dns_, &tap_.bridge_dns}) {
    if (*socket) poller.watch(*socket, POLLIN, [this, socket] { answer_lookup(*socket); });
  }
  if (tap_) poller.watch(tap_.log, POLLIN, [this] { answer_syns(); });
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

void Capture::answer_lookup(FdRef socket) {
  std::array<char, 1024> packet;
  SocketAddress client;
  const ssize_t size =
      recvfrom(socket.get(), packet.data(), packet.size(), 0, client.get(), &client.size);
  if (size < 0) return;
  const auto question = parse_dns_question({packet.data(), static_cast<size_t>(size)});
  if (!question) return;
  const std::string answer =
      dns_answer(*question, look_up(question->name, question->wants_v4 || question->wants_v6));
  sendto(socket.get(), answer.data(), answer.size(), 0, client.get(), client.size);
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
  if (sees_every_connect_) return public_addresses_.address_for(name);
  const Address address =
      (can_listen_on_public_addresses() ? public_addresses_ : loopback_addresses_)
          .address_for(name);
  listen_on_synthetic_addresses();
  return address;
}

// An address that the stub has not handed out stands for itself, also in a synthetic range.
policy::Host Capture::host_at(Address address) const {
  for (const SyntheticAddresses* addresses : {&public_addresses_, &loopback_addresses_}) {
    if (const std::optional<std::string> name = addresses->name_at(address)) return {*name};
  }
  return {"", address};
}

// The number is bounded, so that a flood of connections cannot starve the guest's other work.
void Capture::answer_syns() {
  constexpr int kMaxAtOnce = 64;
  for (int count = 0; count < kMaxAtOnce; ++count) {
    const std::optional<Syn> syn = receive_syn(tap_.log);
    if (!syn) return;
    const policy::Destination to{host_at(syn->target.address), syn->target.port};
    const policy::Verdict denial = access_.check_connection(to);
    const bool is_closed_inside = denial && is_inside(syn->target.address);
    const bool is_denied = !is_closed_inside && to.port != 0 && access_.is_final(denial);
    if (is_denied) report_({to.host.text(), to.port});
    const FdRef injector = tap_.families.at(syn->target.address.is_v4() ? 0 : 1).injector;
    if (is_denied || is_closed_inside || to.port == 0 || !gateway_) {
      refuse_syn(injector, *syn);
    } else {
      resend_syn(injector, *syn);
    }
  }
}

std::optional<int> Capture::handle_connect(const SeccompNotification& call) noexcept {
  if (tap_) return std::nullopt;  // it was intercepted only to be traced
  try {
    try {
      return redirect(call);
    } catch (const Error&) {
      sees_every_connect_ = false;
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
  for (const auto& [name, address] :
       (can_listen_on_public_addresses() ? public_addresses_ : loopback_addresses_).all()) {
    if (!gateway_ || listeners_.size() >= kMaxListeners) return;
    if (!listened_on_.insert(address).second) continue;
    for (const uint16_t port : likely_ports(access_, {name})) {
      if (Fd socket = try_listen({address, port}))
        listeners_.push_back({std::move(socket), {protocol::Tunnel::Kind::direct, name, port}});
    }
  }
}

protocol::Tunnel Capture::tunnel_to_proxy_port(FdRef connection, const Endpoint& client) {
  if (auto diverted = diverted_.extract(client)) return std::move(diverted.mapped());
  const std::optional<Endpoint> target = local_endpoint(connection);
  if (!target || (is_inside(target->address) && target->port == protocol::kProxy.port))
    return {protocol::Tunnel::Kind::proxy};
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
  outbox_.emplace_back(protocol::Tunnel{protocol::Tunnel::Kind::answer,
                                        host_at(synthetic_address).name, port, ticket},
                       port != 0 ? connect_inside(port, taps_loopback_) : Fd());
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
