#include "policy/access.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "policy/address_kind.h"

namespace cordon::policy {
namespace {

using std::ranges::any_of;

bool is_local_name(const std::string& name) {
  return name == "localhost" || is_subdomain(name, "localhost");
}

// A deny rule for an IPv4 address also matches its NAT64 and 6to4 forms.
bool deny_matches(const Rule& denying, const Destination& to) {
  return denying.target.has(to) ||
         (!to.host.is_name() && denying.target.has({{"", translated(to.host.address)}, to.port}));
}

Verdict first_denial(const std::vector<Rule>& deny, const auto& applies) {
  const auto rule = std::ranges::find_if(deny, applies);
  if (rule == deny.end()) return std::nullopt;
  if (rule->is_from_endpoint())
    return Denial{fmt::format("{} is set, and names another endpoint in its place", rule->preset)};
  return Denial{"--deny " + shell_word(rule->preset.empty() ? rule->text : rule->preset) +
                " forbids it"};
}

std::string rule_for(const Destination& to) {
  return to.is_web_port() ? to.host.text() : to.text();
}

Denial not_allowed(const NetworkAccess& access, std::string rule) {
  return {access.mode == NetworkMode::none ? "the network is off" : "no rule allows it", "--allow",
          std::move(rule)};
}

// Describes why `address` is not a public one, or returns "" if it is.
std::string_view non_public_reason(const NetworkAccess& access, Address address) {
  if (const AddressKind kind = kind_of(address); kind != AddressKind::internet)
    return describe(kind);
  const bool is_own = std::ranges::count(access.own_addresses, translated(address)) > 0;
  return is_own ? "an address of this machine" : "";
}

bool opens(const NetworkAccess& access, const Rule& rule, const Destination& to) {
  return rule.opens(to) &&
         (to.host.is_name() || non_public_reason(access, to.host.address).empty() ||
          is_specific_enough(rule.target.range, to.host.address));
}

// Whether `to` is allowed regardless of the requests that are sent to it.
bool is_wide_open(const NetworkAccess& access, const Destination& to) {
  if (access.mode == NetworkMode::internet &&
      (to.host.is_name() || non_public_reason(access, to.host.address).empty())) {
    return true;
  }
  return any_of(access.allow, [&](const Rule& rule) {
    return !rule.is_about_requests() && opens(access, rule, to);
  });
}

Verdict beyond_narrowing(const NetworkAccess& access, const auto& names_it) {
  if (!access.is_narrowed || any_of(access.only, names_it)) return std::nullopt;
  return Denial{"the sandbox's client has closed it"};
}

}  // namespace

std::string Denial::remedy() const {
  return option.empty() ? "" : option + " " + shell_word(value);
}

Verdict NetworkAccess::check_lookup(const std::string& name) const {
  if (!pinned_addresses(name).empty()) return std::nullopt;
  const Host host{name};
  if (Verdict denial =
          beyond_narrowing(*this, [&](const auto& each) { return each.has_host(host); }))
    return denial;
  const auto closes_it = [&](const Rule& rule) {
    return rule.target.has_host(host) && rule.target.first_port == 0 && !rule.is_about_requests();
  };
  if (Verdict denial = first_denial(deny, closes_it)) return denial;
  const auto names_it = [&](const Rule& rule) { return rule.target.has_host(host); };
  if (mode == NetworkMode::internet || any_of(allow, names_it)) return std::nullopt;
  return not_allowed(*this, name);
}

Verdict NetworkAccess::check_connection(const Destination& to) const {
  if (Verdict denial = beyond_narrowing(*this, [&](const auto& each) { return each.has(to); }))
    return denial;
  const auto closes_it = [&](const Rule& rule) {
    return deny_matches(rule, to) && !rule.is_about_requests();
  };
  if (Verdict denial = first_denial(deny, closes_it)) return denial;
  if (is_local_name(to.host.name))
    return Denial{"the host's loopback is closed", "--host-port", std::to_string(to.port)};
  const auto opens_it = [&](const Rule& rule) { return opens(*this, rule, to); };
  if (is_wide_open(*this, to) || any_of(allow, opens_it)) return std::nullopt;

  Denial denial = not_allowed(*this, rule_for(to));
  const std::string_view non_public =
      to.host.is_name() ? "" : non_public_reason(*this, to.host.address);
  if (!non_public.empty() && mode != NetworkMode::none)
    denial.reason = fmt::format("it is {}, and no rule names it", non_public);
  // Suggest no option for a metadata address, because a user might paste it without thinking.
  if (!to.host.is_name() && kind_of(to.host.address) == AddressKind::metadata)
    return Denial{fmt::format("it is {}", non_public)};
  return denial;
}

Verdict NetworkAccess::check_host_port(uint16_t port) const {
  if (Verdict denial = beyond_narrowing(*this, [](const auto& /*each*/) { return false; }))
    return denial;
  const auto closes_it = [&](const Rule& rule) {
    return rule.target.has({{"", kLoopback4}, port}) || rule.target.has({{"", kLoopback6}, port}) ||
           rule.target.has({{"localhost"}, port});
  };
  if (Verdict denial = first_denial(deny, closes_it)) return denial;
  if (std::ranges::count(host_ports, port) > 0) return std::nullopt;
  return Denial{"the host's loopback is closed", "--host-port", std::to_string(port)};
}

Verdict NetworkAccess::check_address(const Destination& to, Address address) const {
  const Destination literal{{"", address}, to.port};
  if (Verdict denial =
          first_denial(deny, [&](const Rule& rule) { return deny_matches(rule, literal); }))
    return Denial{fmt::format("it resolves to {}, and {}", address.text(), denial->reason)};
  const std::string_view non_public = non_public_reason(*this, address);
  const AddressKind kind = kind_of(address);
  const auto expects_it = [&](const Rule& rule) {
    return rule.may_be_private && rule.opens(to) &&
           (kind == AddressKind::private_network || kind == AddressKind::loopback ||
            kind == AddressKind::internet);
  };
  if (non_public.empty() || std::ranges::count(pinned_addresses(to.host.name), address) > 0 ||
      is_wide_open(*this, literal) || any_of(allow, expects_it)) {
    return std::nullopt;
  }
  std::string reason = fmt::format("it resolves to {}, {}", address.text(), non_public);
  if (kind == AddressKind::metadata || kind == AddressKind::reserved) return Denial{reason};
  return Denial{reason, "--add-host", to.host.name + "=" + address.text()};
}

Verdict NetworkAccess::check_name(const Destination& to, const Host& named) const {
  if (named == to.host) return std::nullopt;
  if (to.host.is_name() || intercepts_tls(to))
    return Denial{fmt::format("the client asked it for another host, {}", named.text())};
  // An allow rule for an address accepts any host name, but must not bypass a deny rule for that
  // name.
  return first_denial(deny, [&](const Rule& rule) { return deny_matches(rule, {named, to.port}); });
}

Verdict NetworkAccess::check_request(const Destination& to, const Request& request) const {
  const auto catches_it = [&](const Rule& rule) {
    return deny_matches(rule, to) && rule.catches(request);
  };
  if (Verdict denial = first_denial(deny, catches_it)) return denial;
  const auto admits_it = [&](const Rule& rule) {
    return opens(*this, rule, to) && rule.admits(request);
  };
  if (is_wide_open(*this, to) || any_of(allow, admits_it)) return std::nullopt;
  const std::string target = to.host.is_name() ? rule_for(to) : to.text();
  // Suggest no rule for a path with `*`, which in a rule would be a wildcard and allow too much.
  if (request.path.normal.find('*') != std::string::npos) return Denial{"no rule allows it"};
  return not_allowed(*this, fmt::format("{} {}{}", request.method, target, request.path.normal));
}

bool NetworkAccess::checks_requests(const Destination& to) const {
  return !is_wide_open(*this, to) ||
         any_of(deny, [&](const Rule& rule) { return deny_matches(rule, to); });
}

bool NetworkAccess::has_secret_for(const Destination& to) const {
  return any_of(secrets, [&](const SecretUse& secret) {
    return secret.goes_to(to) || secret.is_issued_by(to);
  });
}

bool NetworkAccess::checks_names(const Destination& to) const {
  return to.host.is_name() || intercepts_tls(to) || any_of(deny, [&](const Rule& rule) {
           return rule.target.kind != HostPattern::Kind::range && rule.target.has_port(to.port);
         });
}

const Rule* NetworkAccess::deciding_rule(const Destination& to,
                                         const std::optional<Request>& request) const {
  for (const Rule& rule : deny) {
    if (deny_matches(rule, to) && (request ? rule.catches(*request) : !rule.is_about_requests()))
      return &rule;
  }
  const Rule* found = nullptr;
  for (const Rule& rule : allow) {
    if (!opens(*this, rule, to) || (request && !rule.admits(*request))) continue;
    if (found == nullptr || (found->is_about_requests() && !rule.is_about_requests()))
      found = &rule;
  }
  return found;
}

std::vector<Address> NetworkAccess::pinned_addresses(const std::string& name) const {
  std::vector<Address> addresses;
  for (const PinnedHost& host : pinned) {
    if (host.name == name) addresses.push_back(host.address);
  }
  return addresses;
}

}  // namespace cordon::policy
