// Names one of a sandbox's turns. It is written as "@3", which no checkpoint's label can be.
#pragma once

#include <cstdint>
#include <string>

namespace cordon::state {

struct TurnNumber {
  uint32_t value = 0;  // from 1

  [[nodiscard]] std::string text() const { return "@" + std::to_string(value); }
};

}  // namespace cordon::state
