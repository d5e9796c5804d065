#include "audit/entry.h"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace cordon {
namespace {

using Json = nlohmann::ordered_json;

template <typename Wanted>
Wanted value_or_default(const LogEntry::Value* value) {
  const Wanted* found = std::get_if<Wanted>(value);
  return found != nullptr ? *found : Wanted();
}

LogEntry::Value from_json(const Json& value) {
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_number_integer()) return value.get<int64_t>();
  if (value.is_number()) return value.get<double>();
  if (value.is_string()) return value.get<std::string>();
  if (value.is_array() && std::all_of(value.begin(), value.end(), std::mem_fn(&Json::is_string)))
    return value.get<LogEntry::Texts>();
  return {};
}

}  // namespace

LogEntry& LogEntry::put(std::string_view key, Value value) {
  fields.emplace_back(key, std::move(value));
  return *this;
}

const LogEntry::Value* LogEntry::find(std::string_view key) const {
  const auto found = std::ranges::find(fields, key, &decltype(fields)::value_type::first);
  return found != fields.end() ? &found->second : nullptr;
}

std::string LogEntry::text(std::string_view key) const {
  return value_or_default<std::string>(find(key));
}
int64_t LogEntry::number(std::string_view key) const {
  return value_or_default<int64_t>(find(key));
}
LogEntry::Texts LogEntry::texts(std::string_view key) const {
  return value_or_default<Texts>(find(key));
}

std::string LogEntry::json() const {
  Json object = Json::object();
  for (const auto& [key, value] : fields) {
    Json& slot = object[key];
    std::visit(
        [&](const auto& held) {
          if constexpr (!std::is_same_v<decltype(held), const std::monostate&>) slot = held;
        },
        value);
  }
  return object.dump(-1, ' ', true, Json::error_handler_t::replace);
}

std::optional<LogEntry> LogEntry::parse(std::string_view line) {
  const Json object = Json::parse(line, nullptr, false);
  if (!object.is_object()) return std::nullopt;
  LogEntry entry;
  for (const auto& item : object.items()) entry.put(item.key(), from_json(item.value()));
  return entry;
}

}  // namespace cordon
