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

  // These throw an Error with EINVAL.
  static Json parse(std::string_view text);
  // One line, all ASCII. Bytes that are not UTF-8 become U+FFFD.
  [[nodiscard]] std::string dump() const;

  [[nodiscard]] const Value& value() const { return value_; }
  template <typename Kind>
  [[nodiscard]] bool is() const {
    return std::holds_alternative<Kind>(value_);
  }
  [[nodiscard]] bool is_null() const { return is<std::monostate>(); }
  // Null, or an empty list or object.
  [[nodiscard]] bool is_blank() const;

  // Null if it is missing, or if this is no object.
  const Json& operator[](std::string_view key) const;
  Json& set(std::string key, Json value);

  // These throw for a field of another type. A missing one gives `usual`, or throws without that.
  [[nodiscard]] std::string text(std::string_view key, const char* usual = nullptr) const;
  [[nodiscard]] int64_t number(std::string_view key, int64_t least, int64_t most,
                               std::optional<int64_t> usual = std::nullopt) const;
  [[nodiscard]] bool flag(std::string_view key, bool usual = false) const;
  [[nodiscard]] std::vector<std::string> texts(std::string_view key) const;
  [[nodiscard]] TextPairs pairs(std::string_view key) const;

 private:
  Value value_;
};
// NOLINTEND(google-explicit-constructor, misc-no-recursion)

using Fields = Json::Object;

}  // namespace cordon
