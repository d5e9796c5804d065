// The server's API keys.
#pragma once

#include "serve/caller.h"

namespace cordon::serve {

class Keys {
 public:
  explicit Keys(const protocol::ServiceSettings& settings);

  // The key comes from X-API-KEY or a bearer token. Throws 401.
  Caller authenticate(Exchange& exchange) const;
  // For work on an owner's behalf. Empty if there is no such key now.
  [[nodiscard]] std::optional<Caller> named(const std::string& name) const;

 private:
  const protocol::ServiceSettings& settings_;
  Caller default_;
};

}  // namespace cordon::serve
