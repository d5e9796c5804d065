// The processes in one /proc.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "sys/fd.h"

namespace cordon {
inline namespace sys {

// The PIDs in `proc`; with `ancestor`, only that process's descendants.
std::vector<std::string> processes_in(FdRef proc, pid_t ancestor = 0);

// The fields of /proc/PID/stat from the state on. The comm field before them may contain anything.
std::vector<std::string_view> stat_fields(const std::string& text);

// A thread's state letter in the caller's /proc; kExitedState also if the thread is gone.
inline constexpr char kExitedState = 'Z';
char thread_state(pid_t thread);

// The parent's PID; empty if the process has exited.
std::string parent_process(FdRef proc, const std::string& pid);
// The process's start time in clock ticks since boot; 0 if it has exited.
uint64_t start_time_of(FdRef proc, const std::string& pid);

// The CPU time of the processes that processes_in lists, including their reaped children.
double cpu_seconds_in(FdRef proc, pid_t ancestor = 0);

uint64_t threads_beneath(FdRef proc, pid_t ancestor);

// Signals all of the caller's descendants. One that is forked meanwhile may be missed.
void signal_descendants(int number);

// Also true if /proc cannot tell.
bool may_have_children(pid_t pid);

}  // namespace sys
}  // namespace cordon
