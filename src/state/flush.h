// Staged files are written without syncing. These functions sync them afterwards, and record the
// time up to which they are safe from a power cut.
#pragma once

#include <cstdint>

#include "sys/fd.h"

namespace cordon::state {

// In each function, `sandbox` is a sandbox's directory.

// Everything that was staged before the returned time is on disk.
int64_t flushed_until(FdRef sandbox);

void flush_now(FdRef sandbox, int64_t until);

// Flushes in a background process that may outlive the caller. On failure the files stay unflushed.
void flush_later(FdRef sandbox, int64_t until) noexcept;

}  // namespace cordon::state
