// Keeps trial sandboxes out of the user's own state folder, for as long as it lives. They can use
// the user's images and cache.
#pragma once

#include <string>

namespace cordon {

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

}  // namespace cordon
