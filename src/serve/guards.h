// The checks that a request must pass before it is handled: Host and Origin, and rate limits.
#pragma once

#include <mutex>

#include "serve/exchange.h"

namespace cordon::serve {

// Compares in constant time. An empty secret matches nothing.
bool matches_secret(std::string_view given, std::string_view secret);

// Blocks DNS rebinding and cross-origin requests, by which a web page could reach a server on the
// loopback. Throws 403.
void check_host_and_origin(Exchange& exchange, const std::vector<std::string>& names);

// From X-API-KEY or a bearer token. Empty if the request has neither.
std::string key_in(Exchange& exchange);

// A token bucket whose burst is one second's worth of requests.
class Rate {
 public:
  bool try_spend(uint64_t max_per_second);
  // Throws 429.
  void spend(uint64_t max_per_second);

 private:
  std::mutex mutex_;
  Clock::time_point full_at_;
};

// Limits the number of concurrent requests.
class Quota {
 public:
  // The request counts for as long as the returned pointer is held. Throws 429.
  std::shared_ptr<void> take(size_t limit, std::string_view whose);

 private:
  std::atomic<size_t> taken_ = 0;
};

}  // namespace cordon::serve
