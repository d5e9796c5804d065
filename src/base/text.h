// Small string helpers.
#pragma once

#include <charconv>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cordon {
inline namespace base {

// The pieces between separators, without the empty ones.
std::vector<std::string_view> split(std::string_view text, char separator);
std::string join_strings(const std::vector<std::string>& parts, std::string_view separator);
// "a, b, and 3 more", for a `limit` of 2.
std::string first_few(std::vector<std::string> items, size_t limit);

std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);
std::string to_hex(std::string_view bytes);

// `bytes` random bytes, in hexadecimal.
std::string random_hex(size_t bytes);

// Returns `text`, quoted if a shell would not take it as one plain word.
std::string shell_word(std::string_view text);
std::string shell_line(const std::vector<std::string>& parts);

// "1 file", "2 files".
std::string count_of(size_t count, std::string_view noun);

bool is_utf8(std::string_view text);

// Text that is safe on a terminal: control characters, characters that reorder text and bytes that
// are not UTF-8 become \xNN. The characters in `keep` pass unchanged.
std::string printable(std::string_view text, std::string_view keep = "");

// The whole of `text` as a number.
template <typename Number>
std::optional<Number> parse_number(std::string_view text, int base = 10) {
  Number value{};
  const char* begin = text.data();
  const char* end = begin + text.size();
  const auto result = std::from_chars(begin, end, value, base);
  if (result.ec != std::errc() || result.ptr != end) return std::nullopt;
  return value;
}

// The number after `key` at the start of a line, as in /proc/PID/status; 0 if there is none.
unsigned long long keyed_number(std::string_view text, std::string_view key);

// The closest of `known` to a mistyped word, if one is close.
std::optional<std::string> nearest_word(std::string_view word,
                                        const std::vector<std::string>& known);

uint64_t big_endian(std::string_view bytes);

}  // namespace base
}  // namespace cordon
