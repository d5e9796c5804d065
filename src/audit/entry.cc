#include "audit/entry.h"

#include <algorithm>

#include "base/text.h"
#include "base/wall_clock.h"

namespace cordon::audit {

std::string LogEntry::text(std::string_view key) const {
  return fields[key].is<std::string>() ? fields[key].string() : "";
}

int64_t LogEntry::number(std::string_view key) const {
  return fields[key].is<int64_t>() ? std::get<int64_t>(fields[key].value()) : 0;
}

LogEntry::Texts LogEntry::texts(std::string_view key) const {
  try {
    return fields.texts(key);
  } catch (const JsonError&) {
    return {};
  }
}

std::optional<LogEntry> LogEntry::parse(std::string_view line) {
  LogEntry entry;
  entry.fields = Json::parse_or_null(line);
  return entry.fields.is<Fields>() ? std::optional(std::move(entry)) : std::nullopt;
}

bool is_denial(const LogEntry& entry) {
  const std::string event = entry.text("event");
  return entry.text("decision") == "denied" || event == "file" || event == "refusal" ||
         event == "limit" || entry.fields["approved"] == Json(false);
}

uint64_t count_in(const LogEntry& entry) { return std::max<int64_t>(entry.number("count"), 1); }

int64_t time_of(const LogEntry& entry) { return parse_time(entry.text("time")).value_or(0); }

LogEntry without_common_fields(LogEntry entry) {
  Fields kept = entry.fields.members();
  std::erase_if(kept, [](const auto& field) {
    const std::string& key = field.first;
    return key == "seq" || key == "time" || key == "count" || key == "hash";
  });
  entry.fields = std::move(kept);
  return entry;
}

}  // namespace cordon::audit
