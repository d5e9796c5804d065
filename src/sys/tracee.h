// Stops other threads with ptrace. Unlike SIGSTOP, a ptrace stop is invisible to the thread's
// parent and to job control, and leaves a process that a signal has stopped as it was.
#pragma once

#include <sys/types.h>

#include <span>

namespace cordon {
inline namespace sys {

// Attaches to threads of one process, where the kernel allows it, without stopping them. Raises
// SIGCHLD, which the caller must have blocked.
void seize_threads(pid_t process, std::span<const pid_t> threads);

// Makes a seized thread stop before it next runs in user mode. Returns false for any other thread.
bool interrupt_thread(pid_t thread);

enum class TraceeState { running, stopped, gone };
// The state of an interrupted thread, without blocking. A process's exit is left for waitpid.
TraceeState poll_tracee(pid_t process, pid_t thread);

// Detaches from a stopped tracee, and passes on the signal that it was about to take. Returns false
// if `thread` is not a tracee, or has not stopped yet.
bool release_tracee(pid_t thread);

}  // namespace sys
}  // namespace cordon
