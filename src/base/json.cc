#include "base/json.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace cordon {
namespace {

using Library = nlohmann::json;

[[noreturn]] void reject(std::string_view key, std::string_view wanted) {
  throw Error(fmt::format("{} must be {}", key, wanted), EINVAL);
}

Json from_library(Library& value) {
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_number_integer() && value <= INT64_MAX) return value.get<int64_t>();
  if (value.is_number()) return value.get<double>();
  if (value.is_string()) return std::move(value.get_ref<std::string&>());
  if (value.is_null()) return {};
  if (value.is_array()) {
    Json::List list;
    for (Library& item : value) list.push_back(from_library(item));
    return list;
  }
  Fields fields;
  for (auto& [key, item] : value.get_ref<Library::object_t&>())
    fields.emplace_back(key, from_library(item));
  return fields;
}

Library to_library(const Json& value) {
  return std::visit(
      [](const auto& held) -> Library {
        using Held = std::decay_t<decltype(held)>;
        if constexpr (std::is_same_v<Held, std::monostate>) {
          return nullptr;
        } else if constexpr (std::is_same_v<Held, Json::List>) {
          Library list = Library::array();
          for (const Json& item : held) list.push_back(to_library(item));
          return list;
        } else if constexpr (std::is_same_v<Held, Fields>) {
          Library object = Library::object();
          for (const auto& [key, item] : held) object[key] = to_library(item);
          return object;
        } else {
          return held;
        }
      },
      value.value());
}

}  // namespace

Json::Json() = default;
Json::Json(double number) : value_(number) {}
Json::Json(const char* text) : value_(std::string(text)) {}
Json::Json(std::string text) : value_(std::move(text)) {}
Json::Json(List list) : value_(std::move(list)) {}
Json::Json(Object object) : value_(std::move(object)) {}
Json::Json(const std::vector<std::string>& texts) : value_(List(texts.begin(), texts.end())) {}
Json::Json(const TextPairs& pairs) : value_(Object(pairs.begin(), pairs.end())) {}
Json::Json(const Json& other) = default;
Json::Json(Json&& other) noexcept = default;
Json& Json::operator=(const Json& other) = default;
Json& Json::operator=(Json&& other) noexcept = default;
Json::~Json() = default;

// Limits nesting, which costs stack, and the number of values, which take far more memory than
// their text.
Json Json::parse(std::string_view text) {
  constexpr int kMaxDepth = 64;
  size_t left = 50'000;
  const auto bound = [&](int depth, Library::parse_event_t /*event*/, Library& /*parsed*/) {
    if (depth > kMaxDepth || --left == 0)
      throw Error("the JSON is nested too deeply or has too many values", EINVAL);
    return true;
  };
  Library value = Library::parse(text, bound, false);
  if (value.is_discarded()) throw Error("that is not valid JSON", EINVAL);
  return from_library(value);
}

std::string Json::dump() const {
  return to_library(*this).dump(-1, ' ', true, Library::error_handler_t::replace);
}

bool Json::is_blank() const {
  return is_null() || (is<List>() && std::get<List>(value_).empty()) ||
         (is<Object>() && std::get<Object>(value_).empty());
}

const Json& Json::operator[](std::string_view key) const {
  static const Json kNull;
  if (!is<Object>()) return kNull;
  const auto& fields = std::get<Object>(value_);
  const auto found = std::ranges::find(fields, key, &Object::value_type::first);
  return found == fields.end() ? kNull : found->second;
}

Json& Json::set(std::string key, Json value) {
  if (!is<Object>()) value_ = Object();
  auto& fields = std::get<Object>(value_);
  std::erase_if(fields, [&](const auto& field) { return field.first == key; });
  fields.emplace_back(std::move(key), std::move(value));
  return *this;
}

std::string Json::text(std::string_view key, const char* fallback) const {
  const Json& field = (*this)[key];
  if (field.is_null() && fallback != nullptr) return fallback;
  if (!field.is<std::string>()) reject(key, "a string");
  return std::get<std::string>(field.value_);
}

int64_t Json::number(std::string_view key, int64_t minimum, int64_t maximum,
                     std::optional<int64_t> fallback) const {
  const Json& field = (*this)[key];
  if (field.is_null() && fallback) return *fallback;
  double number = field.is<double>() ? std::get<double>(field.value_) : NAN;
  if (field.is<int64_t>()) number = static_cast<double>(std::get<int64_t>(field.value_));
  if (number != std::floor(number) || number < static_cast<double>(minimum) ||
      number > static_cast<double>(maximum))
    reject(key, fmt::format("a whole number from {} to {}", minimum, maximum));
  return static_cast<int64_t>(number);
}

bool Json::flag(std::string_view key, bool fallback) const {
  const Json& field = (*this)[key];
  if (field.is_null()) return fallback;
  if (!field.is<bool>()) reject(key, "true or false");
  return std::get<bool>(field.value_);
}

std::vector<std::string> Json::texts(std::string_view key) const {
  const Json& field = (*this)[key];
  std::vector<std::string> all;
  if (field.is_null()) return all;
  if (!field.is<List>()) reject(key, "a list of strings");
  for (const Json& item : std::get<List>(field.value_)) {
    if (!item.is<std::string>()) reject(key, "a list of strings");
    all.push_back(std::get<std::string>(item.value_));
  }
  return all;
}

TextPairs Json::pairs(std::string_view key) const {
  const Json& field = (*this)[key];
  TextPairs all;
  if (field.is_null()) return all;
  if (!field.is<Object>()) reject(key, "an object of strings");
  for (const auto& [name, item] : std::get<Object>(field.value_)) {
    if (!item.is<std::string>()) reject(key, "an object of strings");
    all.emplace_back(name, std::get<std::string>(item.value_));
  }
  return all;
}

}  // namespace cordon
