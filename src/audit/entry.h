// One entry of an audit log: an event with flat fields. Only entry.cc includes the JSON library.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace cordon {

struct LogEntry {
  using Texts = std::vector<std::string>;
  using Value = std::variant<std::monostate, bool, int64_t, double, std::string, Texts>;

  std::vector<std::pair<std::string, Value>> fields;

  LogEntry() = default;
  explicit LogEntry(std::string_view event) { add("event", event); }

  template <typename Given>
  LogEntry& add(std::string_view key, const Given& value) {
    if constexpr (std::is_convertible_v<Given, std::string_view>) {
      return put(key, std::string(value));
    } else if constexpr (std::is_integral_v<Given> && !std::is_same_v<Given, bool>) {
      return put(key, static_cast<int64_t>(value));
    } else {
      return put(key, value);
    }
  }
  // Omits the field if `value` is an empty string, an empty list, zero or false.
  template <typename Given>
  LogEntry& add_if_set(std::string_view key, const Given& value) {
    return value == Given() ? *this : add(key, value);
  }
  LogEntry& put(std::string_view key, Value value);

  // For a missing field, `find` returns null. The other three return an empty value or 0, as they
  // do for a field of another type.
  [[nodiscard]] const Value* find(std::string_view key) const;
  [[nodiscard]] std::string text(std::string_view key) const;
  [[nodiscard]] int64_t number(std::string_view key) const;
  [[nodiscard]] Texts texts(std::string_view key) const;

  // The entry as one line of ASCII, without a newline. Bytes that are not UTF-8 become U+FFFD.
  [[nodiscard]] std::string json() const;
  // Returns nullopt if `line` is not a JSON object.
  static std::optional<LogEntry> parse(std::string_view line);
};

}  // namespace cordon
