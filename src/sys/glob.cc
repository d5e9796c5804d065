#include "sys/glob.h"

#include <fnmatch.h>

#include <span>

#include "sys/text.h"

namespace cordon {
namespace {

constexpr std::string_view kSpecial = "*?[\\";

using Names = std::span<const std::string_view>;

bool names_match(Names pattern, Names path) {
  if (pattern.empty()) return path.empty();
  if (pattern.front() == "**") {
    return names_match(pattern.subspan(1), path) ||
           (!path.empty() && names_match(pattern, path.subspan(1)));
  }
  return !path.empty() &&
         fnmatch(std::string(pattern.front()).c_str(), std::string(path.front()).c_str(), 0) == 0 &&
         names_match(pattern.subspan(1), path.subspan(1));
}

}  // namespace

bool has_wildcards(std::string_view pattern) {
  return pattern.find_first_of(kSpecial) != std::string_view::npos;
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

}  // namespace cordon
