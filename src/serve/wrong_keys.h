// The rate limit on wrong keys, tokens and signatures. It delays a right one at worst, so nobody
// can use it to lock out other clients at the same address.
#pragma once

#include <array>

#include "serve/guards.h"

namespace cordon::serve {

class WrongKeys {
 public:
  explicit WrongKeys(workspace::Notify notify) : notify_(std::move(notify)) {}

  // Call before a request's credentials are looked at. While the address is over the limit, a
  // connection waits a second here for its first attempt, and again after each wrong one. A wait
  // after the check would not do, as a guesser could take a missing answer for a no.
  void await_turn(Exchange& exchange);
  // Counts a wrong attempt. Returns false if that puts the address over the limit.
  bool count(Exchange& exchange);

 private:
  struct Bucket {
    Rate rate;
    std::atomic<Clock::time_point> limited_until;
  };

  Bucket& bucket_of(const Address& peer);

  workspace::Notify notify_;
  // Addresses share a fixed number of buckets, so that many of them cannot use up memory.
  std::array<Bucket, 1024> buckets_;
  std::atomic<Clock::time_point> silent_until_;
};

}  // namespace cordon::serve
