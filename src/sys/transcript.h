// A file in memory for what another program prints, which may come from a hostile machine.
#pragma once

#include <string>

#include "sys/fd.h"

namespace cordon {

// Writes past 1 MiB fail.
Fd make_transcript();
// The last 16 KiB of what has been written.
std::string end_of_transcript(FdRef transcript);

}  // namespace cordon
