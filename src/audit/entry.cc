#include "audit/entry.h"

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

}  // namespace cordon::audit
