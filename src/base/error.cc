#include "base/error.h"

#include <cstring>

namespace cordon {
inline namespace base {

std::string describe_errno(int code) {
  const char* text = strerrordesc_np(code);
  return text != nullptr ? text : fmt::format("error {}", code);
}

void throw_error(fmt::string_view format, fmt::format_args args) {
  throw Error(fmt::vformat(format, args));
}

void throw_errno(int code, fmt::string_view action, fmt::format_args args) {
  throw Error(fmt::format("cannot {}: {}", fmt::vformat(action, args), describe_errno(code)), code);
}

}  // namespace base
}  // namespace cordon
