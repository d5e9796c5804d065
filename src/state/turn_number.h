// Names one of a sandbox's turns. It is written as "@3", which no checkpoint's label can be.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/text.h"

namespace cordon::state {

struct TurnNumber {
  uint32_t value = 0;  // from 1

  [[nodiscard]] std::string text() const { return "@" + std::to_string(value); }
  static bool is_written_in(std::string_view text) { return text.starts_with('@'); }
  // The "@" may be left out.
  static TurnNumber parse(std::string_view text) {
    const auto number = parse_number<uint32_t>(text.substr(is_written_in(text) ? 1 : 0));
    if (number.value_or(0) == 0) fail("{} is not a turn; write one as @3", text);
    return {*number};
  }
};

}  // namespace cordon::state
