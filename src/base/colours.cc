#include "base/colours.h"

namespace cordon {
inline namespace base {

std::string without_colours(std::string_view line) {
  std::string plain;
  for (size_t start = 0; (start = line.find("\x1b[")) != std::string_view::npos;) {
    const size_t end = line.find_first_not_of("0123456789;", start + 2);
    const bool is_colour = end != std::string_view::npos && line[end] == 'm';
    plain += line.substr(0, is_colour ? start : start + 2);
    line.remove_prefix(is_colour ? end + 1 : start + 2);
  }
  return plain.append(line);
}

}  // namespace base
}  // namespace cordon
