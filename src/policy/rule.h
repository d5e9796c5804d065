// One --allow or --deny rule.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "policy/host.h"
#include "policy/request_path.h"

namespace cordon::policy {

// Hosts and ports.
struct HostPattern {
  enum class Kind : uint8_t { name, subdomains, range };
  friend constexpr Kind last_value(Kind /*any*/) { return Kind::range; }

  Kind kind = Kind::name;
  std::string name;
  AddressRange range;
  uint16_t first_port = 0;  // 0 if the pattern has no port
  uint16_t last_port = 0;

  [[nodiscard]] bool has_host(const Host& host) const;
  // A pattern without a port matches every port.
  [[nodiscard]] bool has_port(uint16_t port) const {
    return first_port == 0 || (first_port <= port && port <= last_port);
  }
  [[nodiscard]] bool has(const Destination& to) const {
    return has_host(to.host) && has_port(to.port);
  }

  static auto fields(auto& self) {
    return std::tie(self.kind, self.name, self.range, self.first_port, self.last_port);
  }
};

// "host", "*.domain" or a CIDR, then maybe ":port", ":first-last" or ":*". Throws on a bad one.
HostPattern parse_host_pattern(std::string_view text);

struct Request {
  std::string method;
  RequestPath path;
};

struct Rule {
  std::string text;    // as written
  std::string preset;  // the preset or endpoint variable that the rule came from, if any
  HostPattern target;
  std::vector<std::string> methods;  // empty: all
  std::string path;                  // empty: all; `*` stays within a segment, and `**` does not
  // The user's own configuration names this host, so it may lie on a private network.
  bool may_be_private = false;

  [[nodiscard]] bool is_about_requests() const { return !methods.empty() || !path.empty(); }

  [[nodiscard]] bool is_from_endpoint() const { return !preset.empty() && preset[0] != '@'; }

  // These two match as an allow rule. A rule without a port allows 80 and 443.
  [[nodiscard]] bool opens(const Destination& to) const;
  [[nodiscard]] bool admits(const Request& request) const;
  // Matches as a deny rule, which covers every spelling of the request that a server might accept.
  [[nodiscard]] bool catches(const Request& request) const;
  // For two allow rules: whether this one allows everything that `inner` does. False when unsure.
  [[nodiscard]] bool covers(const Rule& inner) const;

  static auto fields(auto& self) {
    return std::tie(self.text, self.preset, self.target, self.methods, self.path,
                    self.may_be_private);
  }
};

// "[METHOD[,METHOD] ]TARGET[/PATH]". Throws on a bad one.
Rule parse_rule(std::string_view text);

}  // namespace cordon::policy
