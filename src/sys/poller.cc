#include "sys/poller.h"

#include <algorithm>
#include <climits>

#include "base/error.h"

namespace cordon {
inline namespace sys {

void Poller::watch(FdRef fd, short events, std::function<void()> handler) {
  fds_.push_back({fd.get(), events, 0});
  handlers_.push_back(std::move(handler));
}

bool Poller::wait(std::optional<Clock::time_point> deadline) {
  auto fds = std::exchange(fds_, {});
  const auto handlers = std::exchange(handlers_, {});
  const auto timeout = [&] {
    if (!deadline) return -1;
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(*deadline - Clock::now());
    return static_cast<int>(std::clamp<int64_t>(left.count(), 0, INT_MAX));
  };
  const int ready =
      check(retry([&] { return poll(fds.data(), fds.size(), timeout()); }), "wait for events");
  for (size_t index = 0; index < fds.size(); ++index) {
    if (fds[index].revents != 0) handlers[index]();
  }
  return ready > 0;
}

bool wait_readable(FdRef fd, std::chrono::milliseconds timeout) {
  Poller poller;
  poller.watch(fd, POLLIN, [] {});
  return poller.wait(Clock::now() + timeout);
}

}  // namespace sys
}  // namespace cordon
