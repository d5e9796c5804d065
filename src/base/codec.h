// A binary encoding for the channel and for stored records, where a name may contain any byte.
// Numbers are little-endian at their own width. Strings and lists follow a 32-bit count. A struct
// is the fields that its static `fields(self)` ties together. A variant is one byte for its index,
// followed by its value.
//
// An enum's values must run from 0 without a gap, and a function `last_value(Enum)` beside it must
// give the last. Code that decodes an enum without one does not compile.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <variant>

#include "base/error.h"

namespace cordon {
inline namespace base {

// A field that a stored record has had since its version `version`; see base/record.h.
template <uint8_t version, typename Value>
struct AddedIn {
  static constexpr uint8_t kAddedIn = version;
  std::optional<Value> value;  // empty if the record was read from an earlier version
};

// A message with a fixed number on the wire, whichever variants it belongs to.
template <typename Value>
concept Tagged = requires {
  Value::kTag;
};

// The byte that says which alternative a variant holds: its kTag, or else its index.
template <typename Alternative>
constexpr uint8_t tag_of(size_t index) {
  if constexpr (Tagged<Alternative>) return Alternative::kTag;
  return index;
}

template <typename Value>
void encode(std::string& bytes, const Value& value) {
  if constexpr (std::is_integral_v<Value> || std::is_enum_v<Value>) {
    for (size_t at = 0; at < sizeof value; ++at) {
      bytes += static_cast<char>(static_cast<uint64_t>(value) >> (8 * at));
    }
  } else if constexpr (requires { Value::kAddedIn; }) {
    encode(bytes, value.value.value());
  } else if constexpr (requires { Value::fields(value); }) {
    std::apply([&](const auto&... field) { (encode(bytes, field), ...); }, Value::fields(value));
  } else if constexpr (requires { value.valueless_by_exception(); }) {
    const auto encode_alternative = [&]<typename Alternative>(const Alternative& alternative) {
      encode(bytes, tag_of<Alternative>(value.index()));
      encode(bytes, alternative);
    };
    std::visit(encode_alternative, value);
  } else {
    encode(bytes, static_cast<uint32_t>(value.size()));
    if constexpr (std::is_same_v<Value, std::string>) {
      bytes += value;
    } else {
      for (const auto& item : value) encode(bytes, item);
    }
  }
}

// Reads what `encode` wrote, treating the bytes as untrusted.
class Decoder {
 public:
  // `version` is that of the stored record that the bytes belong to.
  Decoder(std::string_view bytes, std::string_view subject, uint8_t version = UINT8_MAX)
      : rest_(bytes), subject_(subject), version_(version) {}

  template <typename Value>
  Value take() {
    Value value{};
    if constexpr (std::is_integral_v<Value> || std::is_enum_v<Value>) {
      const std::string_view bytes = take_bytes(sizeof value);
      uint64_t number = 0;
      for (size_t at = 0; at < bytes.size(); ++at) {
        number |= uint64_t{static_cast<unsigned char>(bytes[at])} << (8 * at);
      }
      if (number > largest<Value>()) reject();
      value = static_cast<Value>(number);
    } else if constexpr (requires { Value::kAddedIn; }) {
      if (version_ >= Value::kAddedIn) value.value = take<std::decay_t<decltype(*value.value)>>();
    } else if constexpr (requires { Value::fields(value); }) {
      std::apply(
          [this](auto&... field) { ((field = this->take<std::decay_t<decltype(field)>>()), ...); },
          Value::fields(value));
    } else if constexpr (requires { value.valueless_by_exception(); }) {
      value = take_alternative<Value>(take<uint8_t>());
    } else if constexpr (std::is_same_v<Value, std::string>) {
      value = take_bytes(take<uint32_t>());
    } else {
      for (auto count = take<uint32_t>(); count > 0; --count) {
        value.insert(value.end(), take<typename Value::value_type>());
      }
    }
    return value;
  }

  [[nodiscard]] bool at_end() const { return rest_.empty(); }
  void expect_end() const {
    if (!at_end()) reject();
  }
  [[noreturn]] void reject() const { fail("{} is malformed", subject_); }

 private:
  template <typename Number>
  static constexpr uint64_t largest() {
    if constexpr (std::is_enum_v<Number>) {
      static_assert(
          requires { last_value(Number{}); }, "declare last_value beside this enum");
      return static_cast<uint64_t>(last_value(Number{}));
    }
    return std::is_same_v<Number, bool> ? 1 : UINT64_MAX;
  }

  template <typename Variant, size_t index = 0>
  Variant take_alternative(size_t number) {
    if constexpr (index == std::variant_size_v<Variant>) {
      reject();
    } else {
      using Alternative = std::variant_alternative_t<index, Variant>;
      if (number != tag_of<Alternative>(index)) return take_alternative<Variant, index + 1>(number);
      return take<Alternative>();
    }
  }

  std::string_view take_bytes(size_t count) {
    if (count > rest_.size()) reject();
    const std::string_view bytes = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return bytes;
  }

  std::string_view rest_;
  std::string_view subject_;
  uint8_t version_;
};

template <typename Value>
std::string encoded(const Value& value) {
  std::string bytes;
  encode(bytes, value);
  return bytes;
}

template <typename Value>
Value decoded(std::string_view bytes, std::string_view subject) {
  Decoder decoder(bytes, subject);
  auto value = decoder.take<Value>();
  decoder.expect_end();
  return value;
}

// Returns a function that decodes one of `Variant`'s alternatives, and moves it into `handler`. It
// does not compile unless `handler` accepts every alternative.
template <typename Variant>
auto decode_into(auto handler, std::string_view subject) {
  return [handler, subject](std::string_view bytes) {
    std::visit(handler, decoded<Variant>(bytes, subject));
  };
}

}  // namespace base
}  // namespace cordon
