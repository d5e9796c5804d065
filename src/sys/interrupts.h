// Waits that Ctrl-C ends, for the slow steps of a start.
#pragma once

#include "base/error.h"
#include "sys/poller.h"

namespace cordon {
inline namespace sys {

// Thrown when SIGINT, SIGTERM or SIGHUP is pending. It ends the start: no other backend is tried.
class StartInterrupted : public Error {
 public:
  StartInterrupted() : Error("interrupted while the sandbox was being started") {}
};

// `Poller::wait`, but throws StartInterrupted. The caller must have blocked the three signals.
bool wait_or_interrupt(Poller& poller, Clock::time_point deadline);
// Waits until `fd`, if it is valid, is ready for `events`. Returns false at the deadline.
bool wait_or_interrupt(FdRef fd, short events, Clock::time_point deadline);

}  // namespace sys
}  // namespace cordon
