#include "policy/upstream.h"

#include <algorithm>

#include "base/text.h"

namespace cordon::policy {
namespace {

// NO_PROXY has no standard. As in curl and Go, a name also matches its subdomains.
bool entry_matches(std::string_view entry, const Destination& to) {
  if (entry == "*") return true;
  if (const std::optional<AddressRange> range = parse_range(entry))
    return !to.host.is_name() && range->contains(to.host.address);
  if (entry.starts_with('*')) entry.remove_prefix(1);
  if (entry.starts_with('.')) entry.remove_prefix(1);
  const std::optional<Destination> named = parse_destination(entry, to.port);
  return named && named->port == to.port &&
         (named->host == to.host ||
          (named->host.is_name() && is_subdomain(to.host.name, named->host.name)));
}

}  // namespace

bool UpstreamProxies::bypasses_proxy(const Destination& to) const {
  std::string list = exceptions;
  std::ranges::replace(list, ' ', ',');
  return std::ranges::any_of(split(list, ','),
                             [&](std::string_view entry) { return entry_matches(entry, to); });
}

std::optional<Url> parse_proxy(const std::string& text) {
  const std::optional<Url> url =
      parse_url(text.find("://") == std::string::npos ? "http://" + text : text);
  return url && !url->is_secure ? url : std::nullopt;
}

}  // namespace cordon::policy
