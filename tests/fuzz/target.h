// A fuzz target. All are in one program, and CORDON_FUZZ_TARGET picks one.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace cordon::fuzz {

using Strings = std::vector<std::string>;

struct Target {
  // May throw an Error, which is how a parser refuses. Any other exception is a finding.
  void (*run)(std::string_view input);
  Strings (*seeds)();
};

std::map<std::string, Target>& targets();

struct Registration {
  Registration(const char* name, Target target) noexcept { targets()[name] = target; }
};

#define REQUIRE(condition) \
  ((condition)             \
       ? void()            \
       : (fprintf(stderr, "%s:%d: not so: %s\n", __FILE__, __LINE__, #condition), abort()))

// For a step that must not refuse.
template <typename Action>
auto surely(const Action& action) noexcept {  // NOLINT(bugprone-exception-escape)
  return action();
}

// Takes what comes before the next `separator` off the front of `input`.
inline std::string_view take_part(std::string_view& input, char separator = '\n') {
  const std::string_view part = input.substr(0, input.find(separator));
  input.remove_prefix(std::min(part.size() + 1, input.size()));
  return part;
}

}  // namespace cordon::fuzz
