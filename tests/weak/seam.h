// What the weakened programs share.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "base/text.h"

// Defines weak_NAME, which gets every call of `symbol` from another file, and declares real_NAME. A
// method takes its object as the first parameter. If a signature changes, the link fails; `nm` on
// the library gives the new symbol.
// NOLINTBEGIN(bugprone-macro-parentheses,misc-use-internal-linkage)
#define SEAM(symbol, Result, name, parameters)         \
  Result real_##name parameters asm("__real_" symbol); \
  Result weak_##name parameters asm("__wrap_" symbol); \
  Result weak_##name parameters
// NOLINTEND(bugprone-macro-parentheses,misc-use-internal-linkage)

namespace cordon {

// It lists the guards to take away, with commas between them.
inline constexpr const char* kWithoutVariable = "CORDON_TEST_WITHOUT";

// Read at the start, because the guest swaps its environment for each command's.
inline const char* const kWithout = getenv(kWithoutVariable);

// Where the guest finds the standard input of its caller, if that is handed over.
inline constexpr int kCallersInputFd = 200;

inline bool without(std::string_view guard) {
  return kWithout != nullptr && std::ranges::count(split(kWithout, ','), guard) > 0;
}

}  // namespace cordon
