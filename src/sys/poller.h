// One turn of an event loop: say what to wait for, then wait.
#pragma once

#include <poll.h>

#include <chrono>
#include <functional>
#include <optional>
#include <vector>

#include "sys/fd.h"

namespace cordon {
inline namespace sys {

using Clock = std::chrono::steady_clock;

// The earlier of two deadlines, either of which may be unset.
inline std::optional<Clock::time_point> earliest(std::optional<Clock::time_point> one,
                                                 std::optional<Clock::time_point> other) {
  return !one || (other && *other < *one) ? other : one;
}

class Poller {
 public:
  // `handler` also runs on a hang-up or an error.
  void watch(FdRef fd, short events, std::function<void()> handler);

  // Waits, runs the handlers of the ready descriptors in the order they were added, and then clears
  // all watches. Returns false if the deadline came first.
  bool wait(std::optional<Clock::time_point> deadline = std::nullopt);

 private:
  std::vector<pollfd> fds_;
  std::vector<std::function<void()>> handlers_;
};

// Whether `fd` becomes readable within `timeout`.
bool wait_readable(FdRef fd, std::chrono::milliseconds timeout);

}  // namespace sys
}  // namespace cordon
