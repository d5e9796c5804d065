// Replaces placeholders with real secrets, and lists the encodings in which a reply might return
// them.
#pragma once

#include <string>
#include <vector>

#include "gateway/http_message.h"
#include "gateway/scrubber.h"
#include "policy/network.h"

namespace cordon::gateway {

class Secrets {
 public:
  // `values[i]` is the secret of `uses[i]`.
  Secrets(const std::vector<policy::SecretUse>& uses, const std::vector<std::string>& values);

  // Substitutes the secrets meant for `to` in the request's headers, and returns the ones used.
  // Adds any re-encoded Basic credentials to `needles`.
  std::vector<const policy::SecretUse*> insert(const policy::Destination& to, Head& request,
                                               std::vector<Needle>& needles) const;

  // Every secret, verbatim and in common encodings.
  [[nodiscard]] const std::vector<Needle>& needles() const { return needles_; }

 private:
  std::string replace(const policy::Destination& to, const std::optional<policy::Request>& request,
                      std::string_view text, std::vector<const policy::SecretUse*>& used) const;

  const std::vector<policy::SecretUse>& uses_;
  const std::vector<std::string>& values_;
  std::vector<Needle> needles_;
};

}  // namespace cordon::gateway
