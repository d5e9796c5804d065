#include "sys/tracee.h"

#include <sys/ptrace.h>
#include <sys/wait.h>

#include <cerrno>
#include <csignal>

#include "sys/signals.h"

namespace cordon {
inline namespace sys {
namespace {

// For the signal handler: the threads that are being seized.
pid_t seized_process = 0;
std::span<const pid_t> seized_threads;

// si_pid is 0 if there is nothing to report. Returns false if `thread` is not a tracee.
bool peek_tracee(pid_t thread, siginfo_t& event) {
  event = {};
  return waitid(P_PID, thread, &event, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

void reap_if_dead(pid_t process, pid_t thread) {
  siginfo_t event;
  if (thread != process && peek_tracee(thread, event) && event.si_pid != 0 &&
      event.si_code != CLD_TRAPPED)
    waitid(P_PID, thread, &event, WEXITED | WNOHANG | __WALL);
}

void reap_seized_threads(int /*number*/) {
  const int saved = errno;
  for (const pid_t thread : seized_threads) reap_if_dead(seized_process, thread);
  errno = saved;
}

long signal_to_pass_on(const siginfo_t& stop) {
  return stop.si_code >> 8 == PTRACE_EVENT_STOP ? 0 : stop.si_signo;
}

}  // namespace

// An exec kills the process's other threads and waits until their tracer has reaped them, while it
// holds a lock for which PTRACE_SEIZE waits. Only a signal handler can break that deadlock.
void seize_threads(pid_t process, std::span<const pid_t> threads) {
  seized_process = process;
  seized_threads = threads;
  struct sigaction reaping {};
  reaping.sa_handler = reap_seized_threads;
  reaping.sa_flags = SA_RESTART;
  struct sigaction before {};
  sigaction(SIGCHLD, &reaping, &before);
  const sigset_t child = signal_set({SIGCHLD});
  pthread_sigmask(SIG_UNBLOCK, &child, nullptr);
  for (const pid_t thread : threads)
    ptrace(PTRACE_SEIZE, thread, nullptr, long{PTRACE_O_TRACESYSGOOD});
  pthread_sigmask(SIG_BLOCK, &child, nullptr);
  sigaction(SIGCHLD, &before, nullptr);
  seized_threads = {};
  raise(SIGCHLD);  // the handler may have taken one that was meant for the caller
}

bool interrupt_thread(pid_t thread) {
  return ptrace(PTRACE_INTERRUPT, thread, nullptr, nullptr) == 0;
}

TraceeState poll_tracee(pid_t process, pid_t thread) {
  siginfo_t event;
  if (!peek_tracee(thread, event)) return TraceeState::gone;
  if (event.si_pid == 0) return TraceeState::running;
  if (event.si_code != CLD_TRAPPED) {
    reap_if_dead(process, thread);
    return TraceeState::gone;
  }
  if (event.si_status >> 8 == PTRACE_EVENT_STOP) return TraceeState::stopped;
  // A signal came first. The thread takes it, and stops before its handler runs.
  interrupt_thread(thread);
  ptrace(PTRACE_CONT, thread, nullptr, long{event.si_status});
  return TraceeState::running;
}

bool release_tracee(pid_t thread) {
  siginfo_t stop{};
  return ptrace(PTRACE_GETSIGINFO, thread, nullptr, &stop) == 0 &&
         ptrace(PTRACE_DETACH, thread, nullptr, signal_to_pass_on(stop)) == 0;
}

}  // namespace sys
}  // namespace cordon
