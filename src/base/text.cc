#include "base/text.h"

#include <fmt/format.h>
#include <sys/random.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "base/error.h"

namespace cordon {
inline namespace base {
namespace {

struct Character {
  char32_t value = 0;
  size_t length = 0;  // 0: not UTF-8
};

Character first_character(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80) return {lead, 1};
  if (lead < 0xc0 || lead > 0xf4) return {};
  const size_t length = lead < 0xe0 ? 2 : (lead < 0xf0 ? 3 : 4);
  if (text.size() < length) return {};
  char32_t value = lead & (0x7fU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if ((byte & 0xc0) != 0x80) return {};
    value = value << 6 | (byte & 0x3f);
  }
  constexpr std::array<char32_t, 5> kSmallest = {0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = value >= 0xd800 && value <= 0xdfff;
  if (value < kSmallest.at(length) || value > 0x10ffff || surrogate) return {};
  return {value, length};
}

bool is_unsafe_on_terminal(char32_t value) {
  const bool control = value < 0x20 || (value >= 0x7f && value < 0xa0);
  const bool reorders =
      (value >= 0x202a && value <= 0x202e) || (value >= 0x2066 && value <= 0x2069);
  return control || reorders;
}

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t at = 1; at < row.size(); ++at) {
      const size_t replaced = diagonal + (letter == to[at - 1] ? 0 : 1);
      diagonal = std::exchange(row[at], std::min({replaced, row[at] + 1, row[at - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    const size_t end = std::min(text.find(separator), text.size());
    if (end > 0) pieces.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return pieces;
}

std::string join_strings(const std::vector<std::string>& parts, std::string_view separator) {
  std::string joined;
  for (const std::string& word : parts) {
    if (&word != &parts.front()) joined += separator;
    joined += word;
  }
  return joined;
}

std::string first_few(std::vector<std::string> items, size_t limit) {
  if (items.size() > limit) {
    items[limit] = fmt::format("and {} more", items.size() - limit);
    items.resize(limit + 1);
  }
  return join_strings(items, ", ");
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kBlank = " \t\r\n";
  const size_t first = text.find_first_not_of(kBlank);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kBlank) - first + 1);
}

std::string lower_case(std::string_view text) {
  std::string lowered(text);
  for (char& letter : lowered) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lowered;
}

std::string random_hex(size_t bytes) {
  std::string random(bytes, '\0');
  check(getrandom(random.data(), random.size(), 0), "get random bytes");
  return to_hex(random);
}

std::string shell_word(std::string_view text) {
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.,:/@=%+";
  if (!text.empty() && text.find_first_not_of(kPlain) == std::string_view::npos)
    return std::string(text);
  std::string quoted = "'";
  for (const char letter : text) quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
  return quoted + "'";
}

std::string to_hex(std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string hex;
  for (const char byte : bytes) {
    hex += kDigits[(byte >> 4) & 0xf];
    hex += kDigits[byte & 0xf];
  }
  return hex;
}

std::string count_of(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    const size_t length = first_character(text).length;
    if (length == 0) return false;
    text.remove_prefix(length);
  }
  return true;
}

std::string printable(std::string_view text, std::string_view keep) {
  std::string shown;
  while (!text.empty()) {
    const Character character = first_character(text);
    const std::string_view bytes = text.substr(0, std::max<size_t>(character.length, 1));
    const bool kept = keep.find(text.front()) != std::string_view::npos;
    if (kept || (character.length != 0 && !is_unsafe_on_terminal(character.value))) {
      shown += bytes;
    } else {
      for (const char& byte : bytes) shown += "\\x" + to_hex({&byte, 1});
    }
    text.remove_prefix(bytes.size());
  }
  return shown;
}

unsigned long long keyed_number(std::string_view text, std::string_view key) {
  for (const std::string_view line : split(text, '\n')) {
    if (!line.starts_with(key)) continue;
    const std::string_view value = trim(line.substr(key.size()));
    return parse_number<unsigned long long>(value.substr(0, value.find(' '))).value_or(0);
  }
  return 0;
}

std::optional<std::string> nearest_word(std::string_view word,
                                        const std::vector<std::string>& known) {
  const auto distance = [&](const std::string& candidate) {
    return word.size() >= 3 && candidate != word && candidate.starts_with(word)
               ? 1
               : edit_distance(word, candidate);
  };
  const auto nearest = std::ranges::min_element(known, {}, distance);
  if (nearest == known.end() || distance(*nearest) > std::min<size_t>(2, word.size() / 2))
    return std::nullopt;
  return *nearest;
}

uint64_t big_endian(std::string_view bytes) {
  uint64_t number = 0;
  for (const char byte : bytes) number = number << 8 | static_cast<uint8_t>(byte);
  return number;
}

std::string shell_line(const std::vector<std::string>& parts) {
  std::string line;
  for (const std::string& word : parts) line += (line.empty() ? "" : " ") + shell_word(word);
  return line;
}

}  // namespace base
}  // namespace cordon
