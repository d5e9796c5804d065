#include "serve/keys.h"

namespace cordon::serve {

Keys::Keys(const protocol::ServiceSettings& settings)
    : settings_(settings),
      default_(std::make_shared<const Caller::Terms>(
          Caller::Terms{kDefaultKeyName, settings.policy, settings.templates})) {}

Caller Keys::authenticate(Exchange& exchange) const {
  check_key(exchange, settings_.key);
  return default_;
}

std::optional<Caller> Keys::named(const std::string& name) const {
  return name == default_.name() ? std::optional(default_) : std::nullopt;
}

}  // namespace cordon::serve
