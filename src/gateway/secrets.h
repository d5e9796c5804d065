// Replaces placeholders with real secrets, and lists the encodings in which a reply might return
// them.
#pragma once

#include <string>
#include <vector>

#include "gateway/http_message.h"
#include "gateway/scrubber.h"
#include "gateway/token_seal.h"
#include "policy/network.h"

namespace cordon::gateway {

// A request for a login's tokens.
struct TokenRequest {
  const policy::SecretUse* login;
  TokenSeal seal;
  // If false, only some servers take the request for one, so its reply is sealed but it gets no
  // token.
  bool is_exact;
};

// Adds `value`, verbatim and in common encodings.
void add_needles(const std::string& value, std::string_view placeholder,
                 std::vector<Needle>& needles);

class Secrets {
 public:
  // `values[i]` is the secret of `uses[i]`.
  Secrets(const std::vector<policy::SecretUse>& uses, const std::vector<std::string>& values);

  // Substitutes the secrets meant for `to` in the request's headers, and returns the ones used.
  // Adds any re-encoded Basic credentials and unsealed tokens to `needles`.
  std::vector<const policy::SecretUse*> insert(const policy::Destination& to, Head& request,
                                               std::vector<Needle>& needles) const;

  [[nodiscard]] std::optional<TokenRequest> as_token_request(const policy::Destination& to,
                                                             const Head& request) const;

  // Those of every secret but the logins.
  [[nodiscard]] const std::vector<Needle>& needles() const { return needles_; }

 private:
  struct Insertion {
    const policy::Destination& to;
    std::optional<policy::Request> request;
    std::vector<const policy::SecretUse*> used;
    std::vector<std::string> unsealed;
  };

  std::string replace(std::string_view text, Insertion& insertion) const;

  const std::vector<policy::SecretUse>& uses_;
  const std::vector<std::string>& values_;
  std::vector<Needle> needles_;
};

}  // namespace cordon::gateway
