// While a StateOverride exists, sandboxes use a temporary state directory instead of the user's.
// They can still use the user's images and cache.
#pragma once

#include <string>

namespace cordon::verify {

class StateOverride {
 public:
  explicit StateOverride(const std::string& path);
  StateOverride(const StateOverride&) = delete;
  StateOverride& operator=(const StateOverride&) = delete;
  ~StateOverride();

 private:
  std::string state_before_;
  std::string cache_before_;
};

}  // namespace cordon::verify
