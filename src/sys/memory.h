// Keeps a long wait cheap.
#pragma once

#include <optional>

#include "sys/poller.h"

namespace cordon {

// Gives back free heap, and unmaps the program's own code and constants. They stay in the page
// cache, so the little that is needed again costs one minor fault for each piece.
class IdleRelease {
 public:
  void after(Clock::duration pause) { due_ = Clock::now() + pause; }
  // In the place of the poller's own, so that no other code runs between the release and the wait.
  void wait(Poller& poller, std::optional<Clock::time_point> deadline = std::nullopt);

 private:
  std::optional<Clock::time_point> due_;
};

}  // namespace cordon
