// The processes in one /proc.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sys/fd.h"

namespace cordon {

std::vector<std::string> processes_in(FdRef proc);

// The fields of /proc/PID/stat from the state on; the name before them may hold anything.
std::vector<std::string_view> stat_fields(const std::string& text);

// Of them all, and of the children that they have reaped.
double cpu_seconds_in(FdRef proc);

}  // namespace cordon
