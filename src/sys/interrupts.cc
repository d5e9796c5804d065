#include "sys/interrupts.h"

#include <sys/signalfd.h>

#include "sys/signals.h"

namespace cordon {
inline namespace sys {

bool wait_or_interrupt(Poller& poller, Clock::time_point deadline) {
  const sigset_t interrupts = signal_set({SIGINT, SIGTERM, SIGHUP});
  const Fd pending(check(signalfd(-1, &interrupts, SFD_CLOEXEC), "listen for signals"));
  poller.watch(pending, POLLIN, [] { throw StartInterrupted(); });
  return poller.wait(deadline);
}

bool wait_or_interrupt(FdRef fd, short events, Clock::time_point deadline) {
  Poller poller;
  if (fd.get() >= 0) poller.watch(fd, events, [] {});
  return wait_or_interrupt(poller, deadline);
}

}  // namespace sys
}  // namespace cordon
