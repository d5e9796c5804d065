// The processes in one /proc.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "sys/fd.h"

namespace cordon {

// With `ancestor`, only those that descend from it.
std::vector<std::string> processes_in(FdRef proc, pid_t ancestor = 0);

// The fields of /proc/PID/stat from the state on; the name before them may hold anything.
std::vector<std::string_view> stat_fields(const std::string& text);

// Empty if it has ended.
std::string parent_process(FdRef proc, const std::string& pid);
// In clock ticks since the boot; 0 if it has ended.
uint64_t birth_of(FdRef proc, const std::string& pid);

// Of them all, and of the children that they have reaped.
double cpu_seconds_in(FdRef proc, pid_t ancestor = 0);

uint64_t threads_beneath(FdRef proc, pid_t ancestor);

// Signals all that descend from the caller. One that is born meanwhile may be missed.
void signal_descendants(int number);

}  // namespace cordon
