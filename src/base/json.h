// JSON as a plain value. Only json.cc includes the library, which is slow to compile.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "base/error.h"

namespace cordon {
inline namespace base {

using TextPairs = std::vector<std::pair<std::string, std::string>>;

// The text is not JSON, or a value has another type than its reader needs.
class JsonError : public Error {
 public:
  explicit JsonError(const std::string& message) : Error(message, EINVAL) {}
};

// An object keeps its members in order.
// NOLINTBEGIN(google-explicit-constructor, misc-no-recursion)
class Json {
 public:
  using List = std::vector<Json>;
  using Object = std::vector<std::pair<std::string, Json>>;
  using Value = std::variant<std::monostate, bool, int64_t, double, std::string, List, Object>;

  Json();
  Json(std::same_as<bool> auto flag) : value_(flag) {}
  template <std::integral Number>
  requires(!std::same_as<Number, bool>) Json(Number number)
      : value_(static_cast<int64_t>(number)) {}
  Json(double number);
  Json(const char* text);
  Json(std::string text);
  Json(List list);
  Json(Object object);
  Json(std::initializer_list<std::pair<std::string, Json>> members);
  Json(std::string_view text);
  template <typename Item>
  Json(const std::vector<Item>& items) : Json(List(items.begin(), items.end())) {}
  template <typename Item>
  Json(const std::optional<Item>& item) : Json(item ? Json(*item) : Json()) {}
  Json(const TextPairs& pairs);
  Json(const Json& other);
  Json(Json&& other) noexcept;
  Json& operator=(const Json& other);
  Json& operator=(Json&& other) noexcept;
  ~Json();

  static Json array(List items = {}) { return items; }

  // Throws JsonError, as the typed getters below do. Values take far more memory than their text,
  // so by default their number is limited to what a client's request needs.
  static Json parse(std::string_view text, size_t max_values = 50'000);
  // Without a limit on the number of values. Gives null for invalid input.
  static Json parse_or_null(std::string_view text);
  // All ASCII, so it is safe on a terminal. Bytes that are not UTF-8 become U+FFFD. Without an
  // `indent`, it is one line.
  [[nodiscard]] std::string dump(int indent = -1) const;

  // The order of an object's members does not count.
  bool operator==(const Json& other) const;

  [[nodiscard]] const Value& value() const { return value_; }
  template <typename Kind>
  [[nodiscard]] bool is() const {
    return std::holds_alternative<Kind>(value_);
  }
  [[nodiscard]] bool is_null() const { return is<std::monostate>(); }
  // Whether the value is null, an empty list or an empty object.
  [[nodiscard]] bool is_blank() const;

  // Returns null if the key is missing, or if this value is not an object.
  const Json& operator[](std::string_view key) const;
  // As operator[], but gives a null pointer for a missing key.
  [[nodiscard]] const Json* find(std::string_view key) const;
  // As operator[], but throws for a missing key.
  [[nodiscard]] const Json& at(std::string_view key) const;

  // These three throw if this value has another type. Null counts as an empty list or object.
  [[nodiscard]] const std::string& string() const;
  [[nodiscard]] const List& items() const;
  [[nodiscard]] const Object& members() const;

  // These turn null into an object. `member` adds a missing one, as null.
  Json& member(std::string_view key);
  Json& set(std::string_view key, Json value);
  Json& update(const Json& other);
  // Turns null into a list.
  void push_back(Json item);

  // These throw if the field has another type. A missing field gives `fallback`, or throws if there
  // is none; `texts` and `pairs` give an empty list.
  [[nodiscard]] std::string text(std::string_view key, const char* fallback = nullptr) const;
  [[nodiscard]] int64_t number(std::string_view key, int64_t minimum, int64_t maximum,
                               std::optional<int64_t> fallback = std::nullopt) const;
  [[nodiscard]] bool flag(std::string_view key, bool fallback = false) const;
  [[nodiscard]] std::vector<std::string> texts(std::string_view key) const;
  [[nodiscard]] TextPairs pairs(std::string_view key) const;

 private:
  Value value_;
};
// NOLINTEND(google-explicit-constructor, misc-no-recursion)

using Fields = Json::Object;

}  // namespace base
}  // namespace cordon
