// One entry of an audit log: an event with flat fields.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace cordon::audit {

struct LogEntry {
  using Texts = std::vector<std::string>;

  Json fields = Fields();

  LogEntry() = default;
  explicit LogEntry(std::string_view event) { add("event", event); }

  LogEntry& add(std::string_view key, Json value) {
    fields.set(key, std::move(value));
    return *this;
  }
  // Omits the field if `value` is an empty string, an empty list, zero or false.
  template <typename Given>
  LogEntry& add_if_set(std::string_view key, const Given& value) {
    return value == Given() ? *this : add(key, value);
  }

  // For a missing field, `find` returns null. The other three return an empty value or 0, as they
  // do for a field of another type.
  [[nodiscard]] const Json* find(std::string_view key) const { return fields.find(key); }
  [[nodiscard]] std::string text(std::string_view key) const;
  [[nodiscard]] int64_t number(std::string_view key) const;
  [[nodiscard]] Texts texts(std::string_view key) const;

  // The entry as one line of ASCII, without a newline. Bytes that are not UTF-8 become U+FFFD.
  [[nodiscard]] std::string json() const { return fields.dump(); }
  // Returns nullopt if `line` is not a JSON object.
  static std::optional<LogEntry> parse(std::string_view line);
};

// Whether the entry records something that the policy, a limit or the user refused.
bool is_denial(const LogEntry& entry);
// How many equal events the entry stands for.
uint64_t count_in(const LogEntry& entry);
// In nanoseconds since 1970, or 0 if the entry has no time.
int64_t time_of(const LogEntry& entry);
// Without "seq", "time", "count" and "hash", so that equal events compare equal.
LogEntry without_common_fields(LogEntry entry);

}  // namespace cordon::audit
