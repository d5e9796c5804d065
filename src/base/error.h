// The one error convention: throw Error, with a message that says what failed, on what, and why.
#pragma once

#include <fmt/format.h>

#include <cerrno>
#include <stdexcept>
#include <string>

namespace cordon {
inline namespace base {

class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, int code = 0)
      : std::runtime_error(message), code_(code) {}

  // The errno behind the failure, or 0.
  [[nodiscard]] int code() const { return code_; }

 private:
  int code_;
};

std::string describe_errno(int code);

[[noreturn]] void throw_error(fmt::string_view format, fmt::format_args args);
[[noreturn]] void throw_errno(int code, fmt::string_view action, fmt::format_args args);

// The text of a format string that has been checked. fmt 9 has only the conversion, which fmt 12
// deprecates.
fmt::string_view format_text(const auto& format) {
#if FMT_VERSION < 100000
  return format;
#else
  return format.get();
#endif
}

template <typename... Args>
[[noreturn]] void fail(fmt::format_string<const Args&...> format, const Args&... args) {
  throw_error(format_text(format), fmt::make_format_args(args...));
}

// Throws "cannot <action>: <errno's text>".
template <typename... Args>
[[noreturn]] void fail_errno(fmt::format_string<const Args&...> action, const Args&... args) {
  throw_errno(errno, format_text(action), fmt::make_format_args(args...));
}

// Passes a system call's result through, or throws if it is negative.
template <typename Result, typename... Args>
Result check(Result result, fmt::format_string<const Args&...> action, const Args&... args) {
  if (result < 0) throw_errno(errno, format_text(action), fmt::make_format_args(args...));
  return result;
}

// Repeats a blocking call that a signal interrupted.
template <typename Call>
auto retry(const Call& call) {
  for (;;) {
    const auto result = call();
    if (result >= 0 || errno != EINTR) return result;
  }
}

}  // namespace base
}  // namespace cordon
