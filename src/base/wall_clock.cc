#include "base/wall_clock.h"

#include <fmt/format.h>

#include <chrono>

namespace cordon {
inline namespace base {

// Avoids gmtime, which would load the time zone first.
std::string utc_text(int64_t time) {
  using namespace std::chrono;
  const sys_time<milliseconds> moment(milliseconds(time / 1'000'000));
  const year_month_day date(floor<days>(moment));
  const hh_mm_ss clock(moment - floor<days>(moment));
  return fmt::format("{}-{:02}-{:02}T{:02}:{:02}:{:02}.{:03}Z", static_cast<int>(date.year()),
                     static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()),
                     clock.hours().count(), clock.minutes().count(), clock.seconds().count(),
                     clock.subseconds().count());
}

}  // namespace base
}  // namespace cordon
