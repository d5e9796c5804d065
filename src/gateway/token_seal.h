// Seals a login's tokens with a key that stays outside the sandbox. A sealed token is the
// placeholder that the agent stores and sends, so the gateway keeps no state.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cordon::gateway {

class TokenSeal {
 public:
  explicit TokenSeal(std::string_view secret);

  // What a client reads stays in the clear: a JWT's header and claims, and a prefix such as "gho_".
  [[nodiscard]] std::string seal(std::string_view token) const;
  // Opens each sealed part of `text` that this key has made, and adds it to `opened`.
  [[nodiscard]] std::string unseal(std::string_view text, std::vector<std::string>& opened) const;

  // These two take an OAuth message, as JSON or as a form, and change only its tokens' fields.
  // `seal_reply` returns nullopt for any other text.
  [[nodiscard]] std::optional<std::string> seal_reply(std::string_view body) const;
  [[nodiscard]] std::string unseal_request(std::string_view body,
                                           std::vector<std::string>& opened) const;
  // For a JSON file in which an agent has stored real tokens.
  [[nodiscard]] std::string seal_stored(std::string_view text) const;

 private:
  [[nodiscard]] std::optional<std::string> open(std::string_view sealed) const;

  std::string key_;
};

}  // namespace cordon::gateway
