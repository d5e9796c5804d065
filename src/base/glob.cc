#include "base/glob.h"

#include <fnmatch.h>

#include <algorithm>
#include <span>

#include "base/text.h"

namespace cordon {
inline namespace base {
namespace {

constexpr std::string_view kSpecial = "*?[\\";

using Names = std::span<const std::string_view>;

// After a mismatch, only the latest `**` backtracks to take one more component, because it can
// absorb whatever an earlier one could. So even a hostile pattern costs at most the product of the
// two lengths.
bool names_match(Names pattern, Names path) {
  Names pattern_after_stars;
  Names path_after_stars;
  while (!path.empty()) {
    if (!pattern.empty() && pattern.front() == "**") {
      pattern = pattern_after_stars = pattern.subspan(1);
      path_after_stars = path;
    } else if (!pattern.empty() && name_matches(pattern.front(), path.front())) {
      pattern = pattern.subspan(1);
      path = path.subspan(1);
    } else if (!path_after_stars.empty()) {
      pattern = pattern_after_stars;
      path = path_after_stars = path_after_stars.subspan(1);
    } else {
      return false;
    }
  }
  return std::ranges::all_of(pattern, [](std::string_view name) { return name == "**"; });
}

}  // namespace

bool has_wildcards(std::string_view pattern) {
  return pattern.find_first_of(kSpecial) != std::string_view::npos;
}

bool name_matches(std::string_view pattern, std::string_view name) {
  return fnmatch(std::string(pattern).c_str(), std::string(name).c_str(), 0) == 0;
}

bool glob_matches(std::string_view pattern, std::string_view path) {
  return names_match(split(pattern, '/'), split(path, '/'));
}

std::string escape_glob(std::string_view text) {
  std::string pattern;
  for (const char letter : text) {
    if (kSpecial.find(letter) != std::string_view::npos) pattern += '\\';
    pattern += letter;
  }
  return pattern;
}

}  // namespace base
}  // namespace cordon
