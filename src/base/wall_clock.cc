#include "base/wall_clock.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>

#include "base/text.h"

namespace cordon {
inline namespace base {
namespace {

// In `shape`, a 0 stands for any digit.
bool has_shape(std::string_view text, std::string_view shape) {
  return std::ranges::equal(text, shape, [](char given, char wanted) {
    return wanted == '0' ? given >= '0' && given <= '9' : given == wanted;
  });
}

int digits_at(std::string_view text, size_t start, size_t count = 2) {
  return parse_number<int>(text.substr(start, count)).value_or(0);
}

std::optional<std::chrono::minutes> parse_utc_offset(std::string_view text) {
  if (text == "z") return std::chrono::minutes(0);
  if (!has_shape(text, "+00:00") && !has_shape(text, "-00:00")) return std::nullopt;
  if (digits_at(text, 1) > 23 || digits_at(text, 4) > 59) return std::nullopt;
  const std::chrono::minutes offset(digits_at(text, 1) * 60 + digits_at(text, 4));
  return text.front() == '-' ? -offset : offset;
}

}  // namespace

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

std::optional<int64_t> parse_time(std::string_view text) {
  using namespace std::chrono;
  constexpr std::string_view kShape = "0000-00-00t00:00:00";
  constexpr int64_t kSecond = 1'000'000'000;
  constexpr int64_t kMaxSeconds = INT64_MAX / kSecond - 1;
  const std::string head = lower_case(text.substr(0, kShape.size()));
  if (!has_shape(head, kShape)) return std::nullopt;
  text.remove_prefix(kShape.size());
  std::string fraction;
  if (text.starts_with('.')) {
    fraction = text.substr(1, text.find_first_not_of("0123456789", 1) - 1);
    if (fraction.empty()) return std::nullopt;
    text.remove_prefix(1 + fraction.size());
  }
  fraction.resize(9, '0');
  const std::optional<minutes> offset = parse_utc_offset(lower_case(text));
  const year_month_day date = year(digits_at(head, 0, 4)) / digits_at(head, 5) / digits_at(head, 8);
  const hours hour(digits_at(head, 11));
  const minutes minute(digits_at(head, 14));
  const seconds second(digits_at(head, 17));  // 60 is a leap second
  if (!offset || !date.ok() || hour > 23h || minute > 59min || second > 60s) return std::nullopt;
  const seconds whole = sys_days(date).time_since_epoch() + hour + minute + second - *offset;
  return std::clamp<int64_t>(whole.count(), -kMaxSeconds, kMaxSeconds) * kSecond +
         digits_at(fraction, 0, 9);
}

}  // namespace base
}  // namespace cordon
