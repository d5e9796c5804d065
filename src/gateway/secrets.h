// Replaces placeholders with real secrets, and lists the encodings in which a reply might return
// them.
#pragma once

#include <string>
#include <vector>

#include "gateway/http_message.h"
#include "gateway/scrubber.h"
#include "gateway/token_seal.h"
#include "policy/access.h"
#include "sys/poller.h"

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

struct Secret {
  const policy::SecretUse& use;
  std::string value;
  std::vector<std::string> placeholders;  // the first is the one that the sandbox was given
  std::vector<std::string> earlier_values;
  Clock::time_point fetched = Clock::now();
  bool has_been_refetched = false;
};

class Secrets {
 public:
  // `values[i]` is the secret of `uses[i]`.
  Secrets(const std::vector<policy::SecretUse>& uses, const std::vector<std::string>& values);

  // Substitutes the secrets meant for `to` in the request's headers and query, and returns the ones
  // used. Adds any re-encoded Basic credentials and unsealed tokens to `needles`.
  std::vector<const policy::SecretUse*> insert(const policy::Destination& to, Head& request,
                                               std::vector<Needle>& needles) const;
  // For each placeholder that is still in the request's head: why, and the option that would swap
  // it.
  [[nodiscard]] std::vector<policy::Denial> find_unswapped(const policy::Destination& to,
                                                           const Head& request) const;
  [[nodiscard]] std::optional<TokenRequest> as_token_request(const policy::Destination& to,
                                                             const Head& request) const;

  [[nodiscard]] std::vector<Secret>& all() { return secrets_; }
  // An empty `value` keeps the old one, which then counts as new all the same.
  void renew(Secret& secret, std::string value);

  // Those of every secret but the logins.
  [[nodiscard]] const std::shared_ptr<const NeedleSet>& needles() const { return needles_; }

 private:
  struct Insertion {
    const policy::Destination& to;
    std::optional<policy::Request> request;
    std::vector<const policy::SecretUse*> used;
    std::vector<std::string> unsealed;
  };

  // `parameter` is empty for a header.
  std::string replace(std::string_view text, std::string_view parameter,
                      Insertion& insertion) const;
  void insert_in_query(Head& request, Insertion& insertion) const;
  void make_needles();

  std::vector<Secret> secrets_;
  std::shared_ptr<const NeedleSet> needles_;
};

}  // namespace cordon::gateway
