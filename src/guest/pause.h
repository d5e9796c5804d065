// Keeps the sandbox's threads from running while the guest changes files in several steps.
//
// Threads are stopped with ptrace. A process that forbids that gets SIGSTOP while its parent is
// held, so the parent never sees it stopped. A thread that already has a tracer keeps running. As
// with any stop, a few calls such as epoll_wait return EINTR afterwards; see signal(7).
#pragma once

#include <sys/types.h>

#include <map>
#include <set>
#include <vector>

#include "sys/fd.h"
#include "sys/poller.h"

namespace cordon::guest {

// A thread can be stuck in the kernel for any time, for example on a network file system.
inline constexpr std::chrono::seconds kStopTimeout(5);
inline constexpr useconds_t kStopPollInterval = 100;

std::vector<pid_t> threads_of(FdRef proc, pid_t process);
// The parent of a vfork cannot stop until its child, which is held too, has called exec.
bool waits_in_vfork(FdRef proc, pid_t thread);

class Pause {
 public:
  struct Thread {
    pid_t process;
    bool is_stopped = false;
  };

  // `caller` waits for the answer to a seccomp notification, and is not interrupted.
  explicit Pause(pid_t caller);
  Pause(const Pause&) = delete;
  Pause& operator=(const Pause&) = delete;
  // A thread that has not stopped yet does so later. Whoever waits for the guest's children must
  // then call release_tracee.
  ~Pause();

  // The caller, and every thread that ptrace holds or will hold before it runs again.
  [[nodiscard]] const std::map<pid_t, Thread>& threads() const { return threads_; }

  // Makes the caller stop too, once its call has been answered and has run.
  void interrupt_caller();
  void await_stops();

 private:
  bool interrupt_new_threads();
  void interrupt_process(pid_t process, const std::vector<pid_t>& threads);
  void stop_by_signal(pid_t process);

  pid_t caller_;
  Fd proc_;
  Clock::time_point deadline_;
  std::set<pid_t> seen_;
  std::map<pid_t, Thread> threads_;
  std::set<pid_t> awaited_;
  std::set<pid_t> untraceable_;
  std::vector<pid_t> signalled_;
};

}  // namespace cordon::guest
