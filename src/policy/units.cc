#include "policy/units.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "base/error.h"
#include "base/text.h"

namespace cordon::policy {
namespace {

struct Quantity {
  double number;
  std::string unit;
};

// Takes a number and the letters after it off the front of `text`.
std::optional<Quantity> take_quantity(std::string_view& text) {
  constexpr std::string_view kDigits = "0123456789.";
  const std::string_view digits = text.substr(0, text.find_first_not_of(kDigits));
  text.remove_prefix(digits.size());
  const std::string_view unit = text.substr(0, text.find_first_of(kDigits));
  text.remove_prefix(unit.size());

  double number = 0;
  const char* begin = digits.data();
  const char* end = begin + digits.size();
  const auto result = std::from_chars(begin, end, number);
  if (result.ec != std::errc() || result.ptr != end) return std::nullopt;
  return Quantity{number, lower_case(trim(unit))};
}

std::optional<double> bytes_in(std::string_view unit) {
  if (unit.empty() || unit == "b") return 1;
  const size_t power = std::string_view("kmgt").find(unit.front());
  const std::string_view rest = unit.substr(1);
  if (power == std::string_view::npos) return std::nullopt;
  if (!rest.empty() && rest != "b" && rest != "i" && rest != "ib") return std::nullopt;
  return std::pow(1024.0, power + 1);
}

struct TimeUnit {
  std::string_view name;
  int64_t milliseconds;
};
constexpr auto kTimeUnits = std::to_array<TimeUnit>({{"d", 86'400'000},
                                                     {"h", 3'600'000},
                                                     {"m", 60'000},
                                                     {"s", 1000},
                                                     {"ms", 1},
                                                     {"min", 60'000},
                                                     {"sec", 1000}});

}  // namespace

uint64_t parse_size(std::string_view text) {
  std::string_view rest = trim(text);
  const std::optional<Quantity> quantity = take_quantity(rest);
  const std::optional<double> unit = quantity ? bytes_in(quantity->unit) : std::nullopt;
  if (!unit || !rest.empty()) fail("'{}' is not a size; write it like 512M or 2GiB", text);
  const double bytes = quantity->number * *unit;
  if (bytes < 1) fail("the size '{}' must be more than zero", text);
  if (bytes > std::ldexp(1, 60)) fail("the size '{}' is too large", text);
  return static_cast<uint64_t>(bytes);
}

std::string format_size(uint64_t bytes) {
  constexpr std::array kUnits = {"bytes", "KiB", "MiB", "GiB", "TiB"};
  size_t unit = 0;
  auto value = static_cast<double>(bytes);
  for (; value >= 1024 && unit + 1 < kUnits.size(); ++unit) value /= 1024;
  return fmt::format("{} {}", std::round(value * 10) / 10, kUnits.at(unit));
}

std::chrono::milliseconds parse_duration(std::string_view text) {
  std::string_view rest = trim(text);
  double total = 0;
  bool first = true;
  do {
    std::optional<Quantity> quantity = take_quantity(rest);
    if (quantity && quantity->unit.empty() && first && rest.empty()) quantity->unit = "s";
    const auto* unit =
        std::ranges::find(kTimeUnits, quantity ? quantity->unit : "", &TimeUnit::name);
    if (unit == kTimeUnits.end()) fail("'{}' is not a duration; write it like 90s or 5m", text);
    total += quantity->number * static_cast<double>(unit->milliseconds);
    first = false;
  } while (!rest.empty());
  if (total < 1) fail("the duration '{}' must be at least 1ms", text);
  if (total > 1e12) fail("the duration '{}' is too long", text);
  return std::chrono::milliseconds(std::llround(total));
}

std::string format_duration(std::chrono::milliseconds duration) {
  const auto* unit = std::ranges::find_if(
      kTimeUnits, [&](const TimeUnit& each) { return duration.count() % each.milliseconds == 0; });
  return fmt::format("{}{}", duration.count() / unit->milliseconds, unit->name);
}

uint64_t parse_cpus(std::string_view text) {
  std::string_view rest = trim(text);
  const std::optional<Quantity> quantity = take_quantity(rest);
  if (!quantity || !quantity->unit.empty() || quantity->number < 0.01 || quantity->number > 8192) {
    fail("'{}' is not a number of processors from 0.01 to 8192", text);
  }
  return std::llround(quantity->number * 1000);
}

std::string format_cpus(uint64_t thousandths) {
  return fmt::format("{}", static_cast<double>(thousandths) / 1000);
}

uint64_t parse_process_count(std::string_view text) {
  constexpr uint64_t kMaxCount = 4'000'000;
  const auto count = parse_number<uint64_t>(trim(text));
  if (!count || *count == 0 || *count > kMaxCount) {
    fail("'{}' is not a whole number from 1 to {}", text, kMaxCount);
  }
  return *count;
}

}  // namespace cordon::policy
