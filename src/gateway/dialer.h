// Reaches a destination that is allowed: it resolves the name once, checks each address, and dials
// one that it checked, or asks the host's own proxy.
#pragma once

#include <map>
#include <optional>

#include "protocol/tunnels.h"
#include "gateway/stream.h"
#include "protocol/gateway_setup.h"

namespace cordon {

inline constexpr std::chrono::seconds kDialPatience(30);

// How a server was reached.
struct Route {
  // What is sent crosses no network but one that the policy names.
  bool is_near = false;
  // A proxy takes plain HTTP with whole URLs, and with this as its Proxy-Authorization, if any.
  bool takes_urls = false;
  std::string proxy_credentials;
  std::string address;  // that was dialled; empty if the host's proxy did that
};

class Dialer {
 public:
  Dialer(const GatewaySetup& setup, Fd resolver) : setup_(setup), resolver_(std::move(resolver)) {}

  Task<> receive_answers();

  // These throw a Refusal.
  Task<Route> dial(Stream& server, Destination to, bool is_plain_http);
  Task<Address> dial_host_port(Stream& server, uint16_t port);

  // Whether the way there depends on what the client will say.
  [[nodiscard]] bool depends_on_protocol(const Destination& to) const;

 private:
  struct Lookup {
    std::optional<Resolved> answer;
    Clock::time_point asked = Clock::now();
    Bell answered;
  };

  Task<Resolved> resolve(Host host, bool may_search);
  Task<Address> try_each(Stream& server, Destination to, std::vector<Address> addresses);
  Task<Route> ask_proxy(Stream& server, Destination to, Destination target, Url proxy,
                        bool takes_urls);

  const GatewaySetup& setup_;
  Waitable resolver_;
  std::map<std::string, std::shared_ptr<Lookup>> lookups_;
  std::optional<bool> prefers_v4_;
};

}  // namespace cordon
