// Times as nanoseconds since 1970.
#pragma once

#include <cstdint>
#include <ctime>
#include <optional>
#include <string>
#include <string_view>

namespace cordon {
inline namespace base {

inline int64_t nanoseconds(const timespec& time) {
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

inline timespec timespec_of(int64_t time) {
  constexpr int64_t kSecond = 1'000'000'000;
  const int64_t rest = (time % kSecond + kSecond) % kSecond;
  return {(time - rest) / kSecond, rest};
}

// Files are stamped by a clock that lags by up to a tick.
inline constexpr int64_t kFileClockLag = 10'000'000;

inline int64_t wall_clock_now() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  return nanoseconds(now);
}

// As in 2027-01-02T03:04:05.678Z.
std::string utc_text(int64_t time);

// Parses RFC 3339, with any offset and precision. A time that 64 bits cannot hold is clamped.
std::optional<int64_t> parse_time(std::string_view text);

}  // namespace base
}  // namespace cordon
