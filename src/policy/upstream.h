// The proxy that the host itself must use, as HTTPS_PROXY, HTTP_PROXY and NO_PROXY describe it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "policy/rule.h"

namespace cordon::policy {

struct UpstreamProxies {
  // Each is a URL or empty, and may hold a password.
  std::string for_tunnels;
  std::string for_plain_http;
  std::string exceptions;

  // Whether NO_PROXY says to connect to `to` directly.
  [[nodiscard]] bool bypasses_proxy(const Destination& to) const;

  static auto fields(auto& self) {
    return std::tie(self.for_tunnels, self.for_plain_http, self.exceptions);
  }
};

// The URL's scheme is optional. Returns nullopt unless the proxy speaks plain HTTP.
std::optional<Url> parse_proxy(const std::string& text);

}  // namespace cordon::policy
