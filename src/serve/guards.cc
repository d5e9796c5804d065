#include "serve/guards.h"

#include <openssl/crypto.h>

#include <algorithm>

#include "base/hash.h"
#include "base/text.h"
#include "policy/host.h"

namespace cordon::serve {

bool matches_secret(std::string_view given, std::string_view secret) {
  const std::string one = Digest(kSha256Bytes).add(given).finish();
  const std::string other = Digest(kSha256Bytes).add(secret).finish();
  return CRYPTO_memcmp(one.data(), other.data(), kSha256Bytes) == 0 && !secret.empty();
}

// An IP address in Host is accepted, because it cannot be rebound. One in Origin must be the
// loopback, because any other may serve anybody's page.
void check_host_and_origin(Exchange& exchange, const std::vector<std::string>& names) {
  const auto is_ours = [&](const policy::Host& host) {
    return host.is_name() ? host.name == "localhost" || std::ranges::count(names, host.name) > 0
                          : host.address == kLoopback4 || host.address == kLoopback6;
  };
  const std::optional<policy::Destination> asked =
      policy::parse_destination(exchange.header("host"), 80);
  if (!asked || (asked->host.is_name() && !is_ours(asked->host)))
    refuse(403, "the Host header is not this server's; it takes further names with --hostname");
  const std::string origin = exchange.header("origin");
  if (const std::optional<policy::Url> url = policy::parse_url(origin);
      !origin.empty() && (!url || !is_ours(url->destination.host)))
    refuse(403, "a page of that Origin may not use this server");
}

std::string key_in(Exchange& exchange) {
  constexpr std::string_view kBearer = "bearer ";
  std::string given = exchange.header("x-api-key");
  if (const std::string other = exchange.header("authorization");
      given.empty() && lower_case(other).starts_with(kBearer))
    given = other.substr(kBearer.size());
  return given;
}

bool Rate::try_spend(uint64_t max_per_second) {
  constexpr Clock::duration kSecond = std::chrono::seconds(1);
  const std::lock_guard lock(mutex_);
  const Clock::time_point now = Clock::now();
  const auto then = std::max(full_at_, now) + kSecond / static_cast<int64_t>(max_per_second);
  if (then > now + kSecond) return false;
  full_at_ = then;
  return true;
}

void Rate::spend(uint64_t max_per_second) {
  if (!try_spend(max_per_second)) refuse(429, "the limit is {} requests a second", max_per_second);
}

std::shared_ptr<void> Quota::take(size_t limit, std::string_view whose) {
  const size_t taken = ++taken_;
  std::shared_ptr<void> held(this, [this](void* /*self*/) { --taken_; });
  if (taken > limit) refuse(429, "{} may have {} requests under way at once", whose, limit);
  return held;
}

}  // namespace cordon::serve
