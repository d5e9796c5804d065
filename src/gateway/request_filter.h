// Puts secrets into one request that the rules have allowed, in HTTP/1 and HTTP/2 alike.
#pragma once

#include "gateway/connection.h"
#include "gateway/reply_filter.h"
#include "gateway/sigv4.h"

namespace cordon::gateway {

class RequestFilter {
 public:
  // `received` is the head as the client sent it, and `checked` as the rules have left it.
  RequestFilter(Connection& connection, policy::Destination to, Head received, const Head& checked);

  // If not 0, `prepare` needs the whole body, which may be this long.
  [[nodiscard]] size_t whole_body_limit() const;

  // Swaps and signs, and reports the request. `body` is null unless it is whole. Throws a
  // Rejection.
  Task<> prepare(Head& request, std::string* body);

  [[nodiscard]] bool is_refusal(const Head& reply) const;
  // Waits for new values of the secrets that the server has refused, so that a retry gets those.
  Task<> note_refusal();
  [[nodiscard]] ReplyFilter filter_for(Head& reply, bool has_body) const;
  // Null unless the reply may hold secrets.
  [[nodiscard]] const std::shared_ptr<const NeedleSet>& needles() const { return needles_; }

 private:
  Task<> refetch(Secret& secret);
  void insert_secrets(Head& request, std::string* body, std::vector<Needle>& needles);
  void sign(Head& request, std::vector<Needle>& needles);
  void check_encryption() const;
  void report(const Head& request);

  Connection& connection_;
  Services& services_;
  const policy::Destination to_;
  const Head received_;
  const bool has_secret_;
  std::optional<TokenRequest> token_request_;
  std::optional<AwsSignature> signature_;
  std::vector<const policy::SecretUse*> used_;
  std::vector<policy::Denial> unswapped_;
  Clock::time_point prepared_;
  std::shared_ptr<const NeedleSet> needles_;
};

}  // namespace cordon::gateway
