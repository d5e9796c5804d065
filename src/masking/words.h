// Judges whether a name or a piece of text suggests a credential.
#pragma once

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <string_view>

namespace cordon::masking {

inline constexpr size_t kNowhere = std::string_view::npos;
inline constexpr std::string_view kBlanks = " \t\r\n";
inline constexpr std::string_view kQuotes = "\"'`";
inline constexpr std::string_view kPlaceholderPrefix = "cordon-masked-";
inline constexpr size_t kPlaceholderBytes = kPlaceholderPrefix.size() + 8;

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
constexpr bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
constexpr bool is_letter(char c) { return is_lower(c) || is_upper(c); }
constexpr bool is_alnum(char c) { return is_letter(c) || is_digit(c); }
constexpr bool is_in(char c, std::string_view set) { return set.find(c) != kNowhere; }

using Words = std::initializer_list<std::string_view>;

inline bool has(std::string_view text, std::string_view part) {
  return text.find(part) != kNowhere;
}
inline bool has_char(std::string_view text, std::string_view set) {
  return text.find_first_of(set) != kNowhere;
}
inline bool is_any(std::string_view text, Words words) {
  return std::ranges::find(words, text) != words.end();
}
inline bool has_any(std::string_view text, Words parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return has(text, part); });
}
inline bool starts_with_any(std::string_view text, Words parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return text.starts_with(part); });
}
inline bool ends_with_any(std::string_view text, Words parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return text.ends_with(part); });
}
// Whether `text` holds only letters, digits and characters of `others`.
inline bool is_alnum_or(std::string_view text, std::string_view others) {
  return std::ranges::all_of(text, [&](char c) { return is_alnum(c) || is_in(c, others); });
}

// Removes up to `count` bytes from the front of `text`, and returns them.
inline std::string_view take(std::string_view& text, size_t count) {
  const std::string_view front = text.substr(0, count);
  text.remove_prefix(front.size());
  return front;
}
inline std::string_view take_until(std::string_view& text, std::string_view set) {
  return take(text, text.find_first_of(set));
}
inline std::string_view take_while(std::string_view& text, std::string_view set) {
  return take(text, text.find_first_not_of(set));
}
// Returns the next word, which is empty at the end of `text`.
inline std::string_view take_word(std::string_view& text) {
  take_while(text, kBlanks);
  return take_until(text, kBlanks);
}
inline std::string_view without_bom(std::string_view text) {
  return text.substr(text.starts_with("\xef\xbb\xbf") ? 3 : 0);
}

// The offset of the first placeholder at or after `from`, or kNowhere.
size_t find_placeholder(std::string_view text, size_t from = 0);
bool is_placeholder(std::string_view text);

// True for DB_PASSWORD and npmAuthToken, but not for TOKEN_URL or MAX_TOKENS.
bool is_secret_name(std::string_view name);
// Narrower: false for StrictHostKeyChecking.
bool ends_with_secret_word(std::string_view name);

// Whether a part of `text` looks generated rather than written.
bool looks_like_token(std::string_view text);
// Whether `word` is a token with a well-known issuer's prefix.
bool is_known_token(std::string_view word);

// $NAME or ${NAME}, and nothing else.
bool is_reference(std::string_view text);

// The allow-list: numbers, a few plain words, host names, paths and references.
bool is_harmless_value(std::string_view value);

}  // namespace cordon::masking
