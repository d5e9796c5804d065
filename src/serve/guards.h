// What a request must get past before it is looked at.
#pragma once

#include <mutex>

#include "serve/exchange.h"

namespace cordon {

// In a time that tells nothing of the secret.
bool is_secret(std::string_view given, std::string_view secret);

// Against web pages, which could otherwise reach a loopback by a name of their own. Throws 403.
void check_host_and_origin(Exchange& exchange, const std::vector<std::string>& names);

// From X-API-KEY, or a bearer token. Throws 401.
void check_key(Exchange& exchange, const std::string& key);

// A token bucket that holds one second's worth.
class Rate {
 public:
  // Throws 429.
  void spend(uint64_t most_a_second);

 private:
  std::mutex mutex_;
  Clock::time_point full_at_;
};

// Of requests that are under way at once.
class Quota {
 public:
  // Counts for as long as it is held. Throws 429.
  std::shared_ptr<void> take(size_t most, std::string_view whose);

 private:
  std::atomic<size_t> taken_ = 0;
};

}  // namespace cordon
