// Real values in the place of placeholders, and the forms in which they might come back.
#pragma once

#include <string>
#include <vector>

#include "gateway/http_message.h"
#include "gateway/scrubber.h"
#include "policy/network.h"

namespace cordon {

class Secrets {
 public:
  // One value for each use.
  Secrets(const std::vector<SecretUse>& uses, const std::vector<std::string>& values);

  // Puts those that are meant for `to` into the request's headers, and returns which they were.
  // Basic credentials that it made are added to `needles`.
  std::vector<const SecretUse*> insert(const Destination& to, Head& request,
                                       std::vector<Needle>& needles) const;

  // Every secret, as it is and in the usual encodings.
  [[nodiscard]] const std::vector<Needle>& needles() const { return needles_; }

 private:
  std::string replace(const Destination& to, std::string_view text,
                      std::vector<const SecretUse*>& used) const;

  const std::vector<SecretUse>& uses_;
  const std::vector<std::string>& values_;
  std::vector<Needle> needles_;
};

}  // namespace cordon
