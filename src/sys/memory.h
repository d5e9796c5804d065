// Reduces a process's resident memory while it is idle.
#pragma once

#include <optional>

#include "sys/poller.h"

namespace cordon {
inline namespace sys {

// Returns free heap to the kernel, and drops the program's code and constant pages with
// MADV_DONTNEED. They stay in the page cache, so each piece that is needed again costs only a minor
// fault.
class IdleRelease {
 public:
  void after(Clock::duration pause) { due_ = Clock::now() + pause; }
  // Use this instead of Poller::wait, so that no other code runs between the release and the wait.
  void wait(Poller& poller, std::optional<Clock::time_point> deadline = std::nullopt);

 private:
  std::optional<Clock::time_point> due_;
};

}  // namespace sys
}  // namespace cordon
