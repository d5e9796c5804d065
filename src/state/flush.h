// Staged files are written without waiting for the disk. These make them safe from a power cut
// afterwards, and record up to which moment that is so.
#pragma once

#include <cstdint>

#include "sys/fd.h"

namespace cordon {

// In all of these, `sandbox` is a sandbox's folder.

// All that was staged before this time is on the disk.
int64_t flushed_until(FdRef sandbox);

void flush_now(FdRef sandbox, int64_t until);

// In a process that may outlive the caller. If that fails, the files just stay unflushed.
void flush_later(FdRef sandbox, int64_t until) noexcept;

}  // namespace cordon
