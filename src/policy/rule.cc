#include "policy/rule.h"

#include <algorithm>

#include "base/error.h"
#include "base/glob.h"
#include "base/text.h"
#include "policy/address_kind.h"

namespace cordon::policy {
namespace {

constexpr size_t kNotFound = std::string_view::npos;

void parse_ports(std::string_view text, HostPattern& target) {
  if (text == "*") text = "1-65535";
  const size_t dash = text.find('-');
  const std::optional<uint16_t> first = parse_port(text.substr(0, dash));
  const std::optional<uint16_t> last =
      dash == kNotFound ? first : parse_port(text.substr(dash + 1));
  if (!first || !last || *first > *last) {
    fail("'{}' is not a port from 1 to 65535, a range such as 8000-8100, or *", text);
  }
  target.first_port = *first;
  target.last_port = *last;
}

[[noreturn]] void reject_host(std::string_view text) {
  if (text == "*") fail("'*' is not a host; --network public opens the whole internet");
  if (text.find('*') != kNotFound)
    fail("'{}' is not a host; a wildcard goes first: *.domain", text);
  if (std::ranges::any_of(text, [](unsigned char byte) { return byte >= 0x80; }))
    fail("'{}' is not ASCII; write it in punycode (xn--...)", text);
  fail("'{}' is not a host name, an address or a CIDR range", text);
}

[[noreturn]] void reject_url(std::string_view text, std::string_view what, bool with_path) {
  const std::optional<Url> url = parse_url(text);
  const std::string path = url && with_path ? url->path.substr(0, url->path.find('?')) : "/";
  fail("{} is not a URL; write it as {}{}{}", what, url ? url->destination.text() : "host:port",
       path == "/" ? "" : path, path != "/" && path.ends_with('/') ? "**" : "");
}

// Where the target ends and the path begins. After an address, "/8" is a prefix length.
size_t path_start(std::string_view text) {
  const size_t slash = text.find('/', text.starts_with('[') ? text.find(']') : 0);
  const std::optional<Host> host = parse_host(text.substr(0, slash));
  if (slash == kNotFound || !host || host->is_name()) return slash;
  const std::string_view rest = text.substr(slash + 1);
  const bool is_length =
      parse_number<unsigned>(rest.substr(0, rest.find_first_of(":/"))).has_value();
  return is_length ? text.find('/', slash + 1) : slash;
}

std::vector<std::string> parse_methods(std::string_view text) {
  std::vector<std::string> methods;
  for (const std::string_view method : split(text, ',')) {
    if (method.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ-") != kNotFound)
      methods.clear();
    else
      methods.emplace_back(method);
    if (methods.empty()) break;
  }
  if (methods.empty())
    fail("'{}' is not a method in capitals, such as GET or GET,HEAD; give each rule its own option",
         text);
  return methods;
}

bool path_matches(std::string_view pattern, std::string_view path) {
  std::string glob;
  for (const char letter : pattern) glob += letter == '*' ? "*" : escape_glob({&letter, 1});
  return glob_matches(glob, path);
}

bool covers_hosts(const HostPattern& outer, const HostPattern& inner) {
  using Kind = HostPattern::Kind;
  if (outer.kind == Kind::range || inner.kind == Kind::range) {
    const Address base = inner.range.base;
    return outer.kind == inner.kind && outer.range.contains(inner.range) &&
           (!is_specific_enough(inner.range, base) || kind_of(base) == AddressKind::internet ||
            is_specific_enough(outer.range, base));
  }
  return (outer.kind == inner.kind && outer.name == inner.name) ||
         (outer.kind == Kind::subdomains && is_subdomain(inner.name, outer.name));
}

bool covers_ports(const HostPattern& outer, const HostPattern& inner) {
  if (inner.first_port == 0) return outer.has_port(80) && outer.has_port(443);
  if (outer.first_port != 0)
    return outer.has_port(inner.first_port) && outer.has_port(inner.last_port);
  return inner.first_port == inner.last_port && Destination{{}, inner.first_port}.is_web_port();
}

bool covers_path(std::string_view outer, std::string_view inner) {
  if (outer.empty() || outer == inner) return true;
  if (inner.find('*') == kNotFound) return !inner.empty() && path_matches(outer, inner);
  const size_t star = outer.find('*');
  return outer.ends_with("/**") && star == outer.size() - 2 &&
         inner.starts_with(outer.substr(0, star));
}

}  // namespace

bool HostPattern::has_host(const Host& host) const {
  if (kind == Kind::range) return !host.is_name() && range.contains(host.address);
  return kind == Kind::name ? host.name == name : is_subdomain(host.name, name);
}

HostPattern parse_host_pattern(std::string_view text) {
  if (text.find("://") != kNotFound) reject_url(text, "a host", false);
  HostPattern target;
  const bool is_bracketed = text.starts_with('[') && text.find(']') != kNotFound;
  if (!is_bracketed && std::ranges::count(text, ':') > 1)
    fail("'{}' has several colons; IPv6 goes in brackets, as in [2001:db8::1]:443", text);
  const size_t colon = text.find(':', is_bracketed ? text.find(']') : 0);
  if (colon != kNotFound) parse_ports(text.substr(colon + 1), target);
  std::string host(text.substr(0, colon));
  if (is_bracketed) host.erase(host.find(']'), 1).erase(0, 1);

  if (const std::optional<AddressRange> range = parse_range(host)) {
    target.kind = HostPattern::Kind::range;
    target.range = *range;
    return target;
  }
  const bool is_wildcard = host.starts_with("*.");
  const std::optional<std::string> name = normal_name(host.substr(is_wildcard ? 2 : 0));
  if (!name || is_bracketed) reject_host(text.substr(0, colon));
  target.kind = is_wildcard ? HostPattern::Kind::subdomains : HostPattern::Kind::name;
  target.name = *name;
  return target;
}

Rule parse_rule(std::string_view text) {
  text = trim(text);
  if (text.empty()) fail("the rule is empty");
  Rule rule{.text = std::string(text)};
  if (const size_t space = text.find(' '); space != kNotFound) {
    rule.methods = parse_methods(text.substr(0, space));
    text = trim(text.substr(space));
  }
  if (text.find("://") != kNotFound) reject_url(text, "a rule", true);
  const size_t slash = path_start(text);
  rule.target = parse_host_pattern(text.substr(0, slash));
  if (slash == kNotFound) return rule;
  const std::optional<RequestPath> path = parse_request_path(text.substr(slash));
  if (!path || text.find("/..") != kNotFound)
    fail("'{}' is not a plain path; a rule has no query, spaces or '..'", text.substr(slash));
  rule.path = path->normal;
  return rule;
}

bool Rule::opens(const Destination& to) const {
  return target.has(to) && (target.first_port != 0 || to.is_web_port());
}

bool Rule::admits(const Request& request) const {
  if (!methods.empty() && std::ranges::count(methods, request.method) == 0) return false;
  if (path.empty()) return true;
  const std::optional<RequestPath> pattern = parse_request_path(path);
  return pattern && path_matches(path, request.path.normal) &&
         path_matches(pattern->lax, request.path.lax);
}

bool Rule::catches(const Request& request) const {
  const auto is_its_method = [&](const std::string& method) {
    return lower_case(method) == lower_case(request.method);
  };
  if (!methods.empty() && std::ranges::none_of(methods, is_its_method)) return false;
  if (path.empty()) return true;
  const std::optional<RequestPath> pattern = parse_request_path(path);
  return !pattern || path_matches(lower_case(path), lower_case(request.path.normal)) ||
         path_matches(lower_case(pattern->lax), lower_case(request.path.lax));
}

bool Rule::covers(const Rule& inner) const {
  const auto is_listed = [&](const std::string& method) {
    return std::ranges::count(methods, method) > 0;
  };
  return covers_hosts(target, inner.target) && covers_ports(target, inner.target) &&
         (methods.empty() ||
          (!inner.methods.empty() && std::ranges::all_of(inner.methods, is_listed))) &&
         covers_path(path, inner.path);
}

}  // namespace cordon::policy
