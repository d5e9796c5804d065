// A process's resource limits.
#pragma once

#include <cstdint>

namespace cordon {
inline namespace sys {

// Both lower the hard limit too.
void limit_processes(uint64_t count);
void forbid_core_dumps();

// Makes the OOM killer choose this process and its children before any other.
void prefer_for_oom_kill();

}  // namespace sys
}  // namespace cordon
