// Letting go of a kernel object without waiting for its teardown.
#pragma once

#include "sys/fd.h"

namespace cordon {

// If `fd` is the last reference, a thread of the kernel's frees the object a moment later. Before
// Linux 6.9, or if anything fails, it is freed here and now.
void release_late(Fd fd) noexcept;

}  // namespace cordon
