// A size-limited memfd that captures another program's output, which may come from a hostile remote
// machine.
#pragma once

#include <string>

#include "sys/fd.h"

namespace cordon {
inline namespace sys {

// Writes past 1 MiB fail.
Fd make_transcript();
// The last 16 KiB of what has been written.
std::string end_of_transcript(FdRef transcript);

}  // namespace sys
}  // namespace cordon
