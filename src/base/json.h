// JSON as a plain value, for the protocols. Only json.cc includes the library.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace cordon {

using TextPairs = std::vector<std::pair<std::string, std::string>>;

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
  Json(const std::vector<std::string>& texts);
  Json(const TextPairs& pairs);
  Json(const Json& other);
  Json(Json&& other) noexcept;
  Json& operator=(const Json& other);
  Json& operator=(Json&& other) noexcept;
  ~Json();

  // Invalid input, here and in the typed getters below, throws an Error with EINVAL.
  static Json parse(std::string_view text);
  // One line, all ASCII. Bytes that are not UTF-8 become U+FFFD.
  [[nodiscard]] std::string dump() const;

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
  Json& set(std::string key, Json value);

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

}  // namespace cordon
