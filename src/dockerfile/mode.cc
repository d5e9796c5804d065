#include "dockerfile/mode.h"

#include <sys/stat.h>

#include <optional>

#include "base/error.h"
#include "base/text.h"

namespace cordon::dockerfile {
namespace {

std::optional<mode_t> bits_of_class(char letter) {
  if (letter == 'u') return S_IRWXU | S_ISUID;
  if (letter == 'g') return S_IRWXG | S_ISGID;
  if (letter == 'o') return S_IRWXO | S_ISVTX;
  if (letter == 'a') return ALLPERMS;
  return std::nullopt;
}

// The bits that a letter after the operator stands for, in all three classes.
std::optional<mode_t> bits_of_permission(char letter, mode_t mode) {
  constexpr mode_t kExecute = 0111;
  if (letter == 'r') return 0444;
  if (letter == 'w') return 0222;
  if (letter == 'x') return kExecute;
  if (letter == 'X') return S_ISDIR(mode) || (mode & kExecute) != 0 ? kExecute : 0;
  if (letter == 's') return S_ISUID | S_ISGID;
  if (letter == 't') return S_ISVTX;
  const size_t copied = std::string_view("ogu").find(letter);
  if (copied == std::string_view::npos) return std::nullopt;
  return (mode >> (3 * copied) & 7) * kExecute;
}

std::optional<mode_t> apply_clause(mode_t mode, std::string_view clause) {
  const size_t first = clause.find_first_of("+-=");
  if (first == std::string_view::npos) return std::nullopt;
  mode_t classes = first == 0 ? ALLPERMS : 0;
  for (const char letter : clause.substr(0, first)) {
    const std::optional<mode_t> bits = bits_of_class(letter);
    if (!bits) return std::nullopt;
    classes |= *bits;
  }
  char operation = 0;
  mode_t before = mode;
  for (const char letter : clause.substr(first)) {
    if (letter == '+' || letter == '-' || letter == '=') {
      operation = letter;
      before = mode;
      if (operation == '=') mode &= ~classes;
      continue;
    }
    const std::optional<mode_t> bits = bits_of_permission(letter, before);
    if (!bits) return std::nullopt;
    mode = operation == '-' ? mode & ~(*bits & classes) : mode | (*bits & classes);
  }
  return mode;
}

}  // namespace

mode_t change_mode(mode_t mode, std::string_view change) {
  if (const auto octal = parse_number<mode_t>(change, 8); octal && *octal <= ALLPERMS)
    return (mode & S_IFMT) | *octal;
  std::optional<mode_t> result;
  for (const std::string_view clause : split(change, ',')) {
    result = apply_clause(result.value_or(mode), clause);
    if (!result) break;
  }
  if (!result) fail("'{}' is not a mode, such as 755 or u=rwX,go=rX", change);
  return *result;
}

}  // namespace cordon::dockerfile
