// Every network access decision, as pure functions. The gateway's decisions are authoritative; the
// guest makes the same ones first, only so that a client is refused at once.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "policy/network.h"

namespace cordon::policy {

struct Denial {
  std::string reason;
  // The option that would allow the access, and its value. Empty if no option would.
  std::string option;
  std::string value;

  // "--allow 'GET example.com/a'", ready for a shell.
  [[nodiscard]] std::string remedy() const;
  static auto fields(auto& self) { return std::tie(self.reason, self.option, self.value); }
};

// nullopt means that the access is allowed.
using Verdict = std::optional<Denial>;

struct NetworkAccess {
  NetworkMode mode = NetworkMode::none;
  std::vector<Rule> allow;
  std::vector<Rule> deny;
  std::vector<PinnedHost> pinned;
  std::vector<uint16_t> host_ports;
  std::vector<SecretUse> secrets;
  // The host's own addresses. They bypass its firewall, so they do not count as public.
  std::vector<Address> own_addresses;
  bool asks = false;
  // If set, a destination must also match one of `only`. A pattern without a port matches every
  // port.
  bool is_narrowed = false;
  std::vector<HostPattern> only;

  // Whether a lookup or a connection is refused without asking the user.
  [[nodiscard]] bool is_final(const Verdict& verdict) const {
    return verdict && (!asks || verdict->option != "--allow");
  }

  // A lookup is allowed if some port of the name is allowed, or if the policy pins its address.
  [[nodiscard]] Verdict check_lookup(const std::string& name) const;
  [[nodiscard]] Verdict check_connection(const Destination& to) const;
  [[nodiscard]] Verdict check_host_port(uint16_t port) const;

  // The next three checks apply to a connection that check_connection has allowed. `address` is one
  // that the destination's name resolved to.
  [[nodiscard]] Verdict check_address(const Destination& to, Address address) const;
  // `named` is the connection's TLS server name, or its Host header.
  [[nodiscard]] Verdict check_name(const Destination& to, const Host& named) const;
  [[nodiscard]] Verdict check_request(const Destination& to, const Request& request) const;

  // Whether access to `to` depends on HTTP methods or paths.
  [[nodiscard]] bool checks_requests(const Destination& to) const;
  [[nodiscard]] bool has_secret_for(const Destination& to) const;
  [[nodiscard]] bool intercepts_tls(const Destination& to) const {
    return checks_requests(to) || has_secret_for(to);
  }
  // Whether check_name can refuse anything.
  [[nodiscard]] bool checks_names(const Destination& to) const;

  // The rule that decides on a connection, or on a request over it; null if the mode does.
  [[nodiscard]] const Rule* deciding_rule(const Destination& to,
                                          const std::optional<Request>& request) const;

  [[nodiscard]] std::vector<Address> pinned_addresses(const std::string& name) const;

  static auto fields(auto& self) {
    return std::tie(self.mode, self.allow, self.deny, self.pinned, self.host_ports, self.secrets,
                    self.own_addresses, self.asks, self.is_narrowed, self.only);
  }
};

}  // namespace cordon::policy
