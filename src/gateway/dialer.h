// Connects to an allowed destination: resolves the name once, checks each address, and dials a
// checked address or goes through the host's own proxy.
#pragma once

#include <map>
#include <optional>

#include "gateway/stream.h"
#include "protocol/gateway_setup.h"
#include "protocol/tunnels.h"

namespace cordon::gateway {

inline constexpr std::chrono::seconds kDialTimeout(30);

// How a server was reached.
struct Route {
  // The address is not on the public internet, so traffic stays on a network that the policy names.
  bool is_non_public = false;
  // The peer is an HTTP proxy that expects absolute URLs, and `proxy_credentials`, if any, as
  // Proxy-Authorization.
  bool is_http_proxy = false;
  std::string proxy_credentials;
  std::string address;  // the address dialled; empty if the host's proxy made the connection
};

class Dialer {
 public:
  Dialer(const protocol::GatewaySetup& setup, Fd resolver)
      : setup_(setup), resolver_(std::move(resolver)) {}

  Task<> receive_answers();

  // Both throw a Rejection on failure.
  Task<Route> dial(Stream& server, policy::Destination to, bool is_plain_http);
  Task<Address> dial_host_port(Stream& server, uint16_t port);

  // Whether the route to `to` depends on the client's protocol: the host may have a separate proxy
  // for plain HTTP.
  [[nodiscard]] bool depends_on_protocol(const policy::Destination& to) const;

 private:
  struct Lookup {
    std::optional<protocol::Resolved> answer;
    Clock::time_point asked = Clock::now();
    Notifier answered;
  };

  Task<protocol::Resolved> resolve(policy::Host host, bool may_search);
  Task<Address> try_each(Stream& server, policy::Destination to, std::vector<Address> addresses);
  Task<Route> dial_through_proxy(Stream& server, policy::Destination to, policy::Destination target,
                                 policy::Url proxy, bool is_http_proxy);

  const protocol::GatewaySetup& setup_;
  Waitable resolver_;
  std::map<std::string, std::shared_ptr<Lookup>> lookups_;
  std::optional<bool> prefers_v4_;
};

}  // namespace cordon::gateway
