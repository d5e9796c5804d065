// One turn of an event loop: say what to wait for, then wait.
#pragma once

#include <poll.h>

#include <chrono>
#include <functional>
#include <optional>
#include <vector>

#include "sys/fd.h"

namespace cordon {

using Clock = std::chrono::steady_clock;

// Either may be missing.
inline std::optional<Clock::time_point> earliest(std::optional<Clock::time_point> one,
                                                 std::optional<Clock::time_point> other) {
  return !one || (other && *other < *one) ? other : one;
}

class Poller {
 public:
  // `handler` also runs on a hang-up or an error.
  void watch(FdRef fd, short events, std::function<void()> handler);

  // Runs the handlers of what is ready, in the order given, and forgets them all. Returns false if
  // the deadline came first.
  bool wait(std::optional<Clock::time_point> deadline = std::nullopt);

 private:
  std::vector<pollfd> fds_;
  std::vector<std::function<void()>> handlers_;
};

// Whether `fd` is readable within `patience`.
bool wait_readable(FdRef fd, std::chrono::milliseconds patience);

}  // namespace cordon
