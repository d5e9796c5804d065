#include "base/json.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace cordon {
inline namespace base {
namespace {

using Library = nlohmann::ordered_json;

[[noreturn]] void reject(std::string_view key, std::string_view wanted) {
  throw JsonError(fmt::format("{} must be {}", key, wanted));
}

// Builds a value from the events of the library's parser. The depth is limited, as copying or
// destroying a value takes stack.
class Builder {
 public:
  explicit Builder(size_t max_values) : values_left_(max_values) {}
  Json take() { return std::move(result_); }

  bool null() { return add({}); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(int64_t value) { return add(value); }
  bool number_unsigned(uint64_t value) {
    return add(value <= INT64_MAX ? Json(value) : Json(static_cast<double>(value)));
  }
  bool number_float(double value, const std::string& /*text*/) { return add(value); }
  bool string(std::string& value) { return add(std::move(value)); }
  static bool binary(Library::binary_t& /*value*/) { return false; }
  bool start_object(size_t /*size*/) { return open(true); }
  bool start_array(size_t /*size*/) { return open(false); }
  bool key(std::string& name) {
    open_.back().members.emplace_back(std::move(name), Json());
    return true;
  }
  bool end_object() { return close(); }
  bool end_array() { return close(); }
  static bool parse_error(size_t /*at*/, const std::string& /*token*/,
                          const std::exception& /*error*/) {
    return false;
  }

 private:
  static constexpr size_t kMaxDepth = 64;
  struct Container {
    bool is_object = false;
    Json::Object members;
    Json::List items;
  };

  bool open(bool is_object) {
    if (open_.size() > kMaxDepth) throw JsonError("the JSON is nested too deeply");
    open_.push_back({is_object});
    return true;
  }

  bool close() {
    Container last = std::move(open_.back());
    open_.pop_back();
    return add(last.is_object ? Json(std::move(last.members)) : Json(std::move(last.items)));
  }

  bool add(Json value) {
    if (values_left_-- == 0) throw JsonError("the JSON has too many values");
    if (open_.empty()) {
      result_ = std::move(value);
    } else if (open_.back().is_object) {
      open_.back().members.back().second = std::move(value);
    } else {
      open_.back().items.push_back(std::move(value));
    }
    return true;
  }

  size_t values_left_;
  std::vector<Container> open_;
  Json result_;
};

Library to_library(const Json& value) {
  return std::visit(
      [](const auto& alternative) -> Library {
        using Type = std::decay_t<decltype(alternative)>;
        if constexpr (std::is_same_v<Type, std::monostate>) {
          return nullptr;
        } else if constexpr (std::is_same_v<Type, Json::List>) {
          Library list = Library::array();
          for (const Json& item : alternative) list.push_back(to_library(item));
          return list;
        } else if constexpr (std::is_same_v<Type, Fields>) {
          Library::object_t object;  // its operator[] would search all members for each key
          object.reserve(alternative.size());
          for (const auto& [key, item] : alternative) object.emplace_back(key, to_library(item));
          return object;
        } else {
          return alternative;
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
Json::Json(std::initializer_list<std::pair<std::string, Json>> members) : value_(Object(members)) {}
Json::Json(std::string_view text) : value_(std::string(text)) {}
Json::Json(const TextPairs& pairs) : value_(Object(pairs.begin(), pairs.end())) {}
Json::Json(const Json& other) = default;
Json::Json(Json&& other) noexcept = default;
Json& Json::operator=(const Json& other) = default;
Json& Json::operator=(Json&& other) noexcept = default;
Json::~Json() = default;

Json Json::parse(std::string_view text, size_t max_values) {
  Builder builder(max_values);
  if (!Library::sax_parse(text, &builder)) throw JsonError("that is not valid JSON");
  return builder.take();
}

Json Json::parse_or_null(std::string_view text) {
  try {
    return parse(text, SIZE_MAX);
  } catch (const JsonError&) {
    return {};
  }
}

std::string Json::dump(int indent) const {
  return to_library(*this).dump(indent, ' ', true, Library::error_handler_t::replace);
}

bool Json::operator==(const Json& other) const {
  if (!is<Object>() || !other.is<Object>()) return value_ == other.value_;
  const auto is_within = [](const Json& one, const Json& all) {
    return std::ranges::all_of(one.members(), [&](const auto& each) {
      return all.find(each.first) != nullptr && all[each.first] == each.second;
    });
  };
  return is_within(*this, other) && std::ranges::all_of(other.members(), [this](const auto& each) {
           return find(each.first) != nullptr;
         });
}

bool Json::is_blank() const {
  return is_null() || (is<List>() && std::get<List>(value_).empty()) ||
         (is<Object>() && std::get<Object>(value_).empty());
}

// Of two members with one key, the last counts.
const Json* Json::find(std::string_view key) const {
  if (!is<Object>()) return nullptr;
  const auto found =
      std::ranges::find(members().rbegin(), members().rend(), key, &Object::value_type::first);
  return found == members().rend() ? nullptr : &found->second;
}

const Json& Json::operator[](std::string_view key) const {
  static const Json kNull;
  const Json* found = find(key);
  return found != nullptr ? *found : kNull;
}

const Json& Json::at(std::string_view key) const {
  const Json* found = find(key);
  if (found == nullptr) reject(key, "there");
  return *found;
}

const std::string& Json::string() const {
  if (!is<std::string>()) reject("a value", "a string");
  return std::get<std::string>(value_);
}

const Json::List& Json::items() const {
  static const List kNone;
  if (!is_null() && !is<List>()) reject("a value", "a list");
  return is_null() ? kNone : std::get<List>(value_);
}

const Json::Object& Json::members() const {
  static const Object kNone;
  if (!is_null() && !is<Object>()) reject("a value", "an object");
  return is_null() ? kNone : std::get<Object>(value_);
}

Json& Json::member(std::string_view key) {
  if (!is<Object>()) value_ = Object();
  if (const Json* found = find(key)) return const_cast<Json&>(*found);
  return std::get<Object>(value_).emplace_back(key, Json()).second;
}

Json& Json::set(std::string_view key, Json value) {
  member(key) = std::move(value);
  return *this;
}

Json& Json::update(const Json& other) {
  for (const auto& [key, value] : other.members()) set(key, value);
  return *this;
}

void Json::push_back(Json item) {
  if (!is<List>()) value_ = List();
  std::get<List>(value_).push_back(std::move(item));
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

}  // namespace base
}  // namespace cordon
