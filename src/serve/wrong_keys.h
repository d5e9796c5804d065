// The rate limit on wrong keys, tokens and signatures. It applies only after a request has been
// found wrong, so nobody can use it to lock out a right one.
#pragma once

#include <array>

#include "serve/guards.h"

namespace cordon::serve {

class WrongKeys {
 public:
  explicit WrongKeys(workspace::Notify notify) : notify_(std::move(notify)) {}

  // Counts a wrong attempt against the client's address. Past the limit, this holds the request for
  // a second and returns false.
  bool admit(const Exchange& exchange);

 private:
  workspace::Notify notify_;
  // Addresses share a fixed number of buckets, so that many of them cannot use up memory.
  std::array<Rate, 1024> rates_;
  std::atomic<Clock::time_point> silent_until_;
};

}  // namespace cordon::serve
