#include "policy/host.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace cordon::policy {
namespace {

constexpr size_t kMaxNameLength = 253;
constexpr size_t kMaxLabelLength = 63;

bool is_made_of(std::string_view text, std::string_view letters) {
  return text.find_first_not_of(letters) == std::string_view::npos;
}

bool is_number(std::string_view label) {
  return label.starts_with("0x") ? is_made_of(label.substr(2), "0123456789abcdef")
                                 : is_made_of(label, "0123456789");
}

}  // namespace

std::optional<std::string> normal_name(std::string_view text) {
  if (text.ends_with('.')) text.remove_suffix(1);
  std::string name = lower_case(text);
  if (name.empty() || name.size() > kMaxNameLength) return std::nullopt;
  if (!is_made_of(name, "abcdefghijklmnopqrstuvwxyz0123456789-_.")) return std::nullopt;
  const std::vector<std::string_view> labels = split(name, '.');
  const auto is_long = [](std::string_view label) { return label.size() > kMaxLabelLength; };
  if (std::ssize(labels) != std::ranges::count(name, '.') + 1 || name.starts_with('-') ||
      std::ranges::any_of(labels, is_long) || is_number(labels.back())) {
    return std::nullopt;
  }
  return name;
}

std::string Host::text() const {
  if (is_name()) return name;
  return address.is_v4() ? address.text() : "[" + address.text() + "]";
}

std::optional<Host> parse_host(std::string_view text) {
  const bool is_bracketed = text.starts_with('[') && text.ends_with(']');
  if (is_bracketed) text = text.substr(1, text.size() - 2);
  if (const std::optional<Address> address = parse_address(text)) return Host{"", *address};
  std::optional<std::string> name = is_bracketed ? std::nullopt : normal_name(text);
  return name ? std::optional(Host{std::move(*name)}) : std::nullopt;
}

std::optional<uint16_t> parse_port(std::string_view text) {
  const std::optional<uint16_t> port = parse_number<uint16_t>(text);
  return port == 0 ? std::nullopt : port;
}

std::string Destination::text() const {
  return port == 0 ? host.text() : fmt::format("{}:{}", host.text(), port);
}

std::optional<Destination> parse_destination(std::string_view text, uint16_t default_port) {
  const size_t colon = text.find(':', text.starts_with('[') ? text.find(']') : 0);
  const std::optional<Host> host = parse_host(text.substr(0, colon));
  const std::optional<uint16_t> port =
      colon == std::string_view::npos ? default_port : parse_port(text.substr(colon + 1));
  return host && port ? std::optional(Destination{*host, *port}) : std::nullopt;
}

std::string Url::text() const {
  const bool is_default_port = destination.port == (is_secure ? 443 : 80);
  return (is_secure ? "https://" : "http://") +
         (is_default_port ? destination.host.text() : destination.text()) + path;
}

std::optional<Url> parse_url(std::string_view text) {
  const size_t mark = text.find("://");
  const std::string scheme = lower_case(text.substr(0, mark));
  if (mark == std::string_view::npos || (scheme != "http" && scheme != "https"))
    return std::nullopt;
  text.remove_prefix(mark + 3);
  std::string_view authority = text.substr(0, text.find_first_of("/?#"));
  Url url{.is_secure = scheme == "https", .path = std::string(text.substr(authority.size()))};
  if (!url.path.starts_with('/')) url.path.insert(0, "/");
  if (const size_t at = authority.rfind('@'); at != std::string_view::npos) {
    url.user = authority.substr(0, at);
    authority.remove_prefix(at + 1);
  }
  const auto destination = parse_destination(authority, url.is_secure ? 443 : 80);
  if (!destination) return std::nullopt;
  url.destination = *destination;
  return url;
}

bool is_subdomain(std::string_view name, std::string_view domain) {
  return name.size() > domain.size() + 1 && name.ends_with(domain) &&
         name[name.size() - domain.size() - 1] == '.';
}

}  // namespace cordon::policy
