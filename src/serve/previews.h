// Previews: HTTP and WebSocket traffic to a server inside a sandbox. Each port of each sandbox has
// the host name PORT-ID.DOMAIN, so that a browser keeps its pages apart from the API and each
// other.
#pragma once

#include "serve/fleet.h"

namespace cordon::serve {

// Opens a sandbox's previews, and its /contexts routes, for which the SDKs send no other token. A
// client may hand it on, as the sandbox's own token cannot be computed from it.
std::string traffic_token_of(const InstanceRecord& record);

// Reads the `network` of a request to create a sandbox. Throws 400.
InstanceRecord::Ingress ingress_in(const Json& network);

// Whether a visitor needs no traffic token.
bool has_public_previews(const protocol::ServiceSettings& settings, const InstanceRecord& record);

class Previews {
 public:
  // `all_requests` counts the requests to all sandboxes, of which there may be `max_requests`.
  Previews(const protocol::ServiceSettings& settings, Fleet& fleet, Quota& all_requests,
           size_t max_requests)
      : settings_(settings),
        fleet_(fleet),
        all_requests_(all_requests),
        max_requests_(max_requests) {}

  // Returns false if the request is not for a preview. The SDKs' own two ports have such host names
  // too; a request for one of those is rewritten as if it had named the sandbox in a header.
  bool route(Exchange& exchange, const Admit& admit);

 private:
  struct Address {
    std::string id;
    uint16_t port = 0;
  };

  [[nodiscard]] std::optional<Address> address_in_host(Exchange& exchange) const;
  void answer(Exchange& exchange, const Address& address, const Admit& admit);
  void relay(Exchange& exchange, Instance& instance, uint16_t port);
  void check_access(Exchange& exchange, const InstanceRecord& record) const;
  [[nodiscard]] gateway::Head head_for_sandbox(Exchange& exchange, const InstanceRecord& record,
                                               uint16_t port) const;

  const protocol::ServiceSettings& settings_;
  Fleet& fleet_;
  Quota& all_requests_;
  size_t max_requests_;
  Quota requests_;
};

}  // namespace cordon::serve
