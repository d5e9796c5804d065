// Times as nanoseconds since 1970.
#pragma once

#include <cstdint>
#include <ctime>

namespace cordon {

inline int64_t nanoseconds(const timespec& time) {
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

inline int64_t wall_clock_now() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  return nanoseconds(now);
}

}  // namespace cordon
