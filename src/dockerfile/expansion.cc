#include "dockerfile/expansion.h"

#include <algorithm>
#include <cctype>
#include <optional>
#include <span>
#include <vector>

#include "base/error.h"

namespace cordon::dockerfile {
namespace {

// A few lines can double a value again and again, so these bound memory, stack and time.
constexpr size_t kMaxExpandedBytes = 4 << 20;
constexpr int kMaxNesting = 32;
constexpr size_t kMaxMatchingSteps = 2'000'000;

using Letters = std::vector<std::string_view>;

// Splits at UTF-8's character boundaries, as `?` stands for a character.
Letters letters_of(std::string_view text) {
  Letters letters;
  while (!text.empty()) {
    size_t size = 1;
    while (size < text.size() && (text[size] & 0xc0) == 0x80) ++size;
    letters.push_back(text.substr(0, size));
    text.remove_prefix(size);
  }
  return letters;
}

std::string text_of(std::span<const std::string_view> letters) {
  std::string text;
  for (const std::string_view letter : letters) text += letter;
  return text;
}

// The pattern of a modifier, which has `*` and `?`, but no brackets.
class ValuePattern {
 public:
  ValuePattern(std::string_view text, size_t& steps) : steps_(steps) {
    bool is_escaped = false;
    for (const std::string_view letter : letters_of(text)) {
      if (letter != "\\" || is_escaped)
        parts_.push_back({letter, !is_escaped && letter == "*", !is_escaped && letter == "?"});
      is_escaped = !is_escaped && letter == "\\";
    }
  }

  void reverse() { std::ranges::reverse(parts_); }

  // The length of the shortest or the longest match at the start of `letters`.
  std::optional<size_t> match(std::span<const std::string_view> letters, bool longest) {
    std::optional<size_t> found;
    std::vector<bool> reached(parts_.size() + 1);  // by the number of parts that have matched
    reached[0] = true;
    for (size_t length = 0; std::ranges::count(reached, true) > 0; ++length) {
      steps_ += reached.size();
      if (steps_ > kMaxMatchingSteps) fail("a pattern in ${{...}} takes too long to match");
      for (size_t at = 0; at < parts_.size(); ++at) {
        if (reached[at] && parts_[at].is_star) reached[at + 1] = true;
      }
      if (reached.back()) found = length;
      if (length == letters.size() || (found && !longest)) break;
      advance(reached, letters[length]);
    }
    return found;
  }

 private:
  struct Part {
    std::string_view letter;
    bool is_star = false;
    bool is_any = false;
  };

  void advance(std::vector<bool>& reached, std::string_view letter) const {
    reached.back() = false;
    for (size_t at = parts_.size(); at-- > 0;) {
      if (!reached[at] || parts_[at].is_star) continue;
      reached[at] = false;
      if (parts_[at].is_any || parts_[at].letter == letter) reached[at + 1] = true;
    }
  }

  std::vector<Part> parts_;
  size_t& steps_;
};

void append_bounded(std::string& text, std::string_view more) {
  if (text.size() + more.size() > kMaxExpandedBytes) fail("a value expands to more than 4 MiB");
  text += more;
}

// NOLINTBEGIN(misc-no-recursion)
class Expander {
 public:
  Expander(std::string_view text, const Variables& variables, char escape, bool has_quotes)
      : rest_(text), variables_(variables), escape_(escape), has_quotes_(has_quotes) {}

  // Takes `end` too. A pattern keeps its escapes, which make `*` and `?` ordinary.
  std::string until(std::optional<char> end, bool is_pattern = false) {
    std::string text;
    while (!rest_.empty()) {
      const char letter = take();
      if (letter == end) return text;
      if (letter == '$') {
        append_bounded(text, after_dollar());
      } else if (has_quotes_ && letter == '\'') {
        append_bounded(text, single_quoted());
      } else if (has_quotes_ && letter == '"') {
        append_bounded(text, double_quoted());
      } else if (letter != escape_) {
        text += letter;
      } else if (!rest_.empty()) {
        if (is_pattern) text += '\\';
        text += take();
      }
    }
    if (end) fail("a ${{ lacks its {}", *end);
    return text;
  }

 private:
  char take() {
    const char letter = rest_.front();
    rest_.remove_prefix(1);
    return letter;
  }

  bool take_if(char letter) {
    if (!rest_.starts_with(letter)) return false;
    take();
    return true;
  }

  std::string single_quoted() {
    const size_t end = rest_.find('\'');
    if (end == std::string_view::npos) fail("a ' is not closed");
    std::string text(rest_.substr(0, end));
    rest_.remove_prefix(end + 1);
    return text;
  }

  std::string double_quoted() {
    std::string text;
    while (!take_if('"')) {
      if (rest_.empty()) fail("a \" is not closed");
      const char letter = take();
      if (letter == '$') {
        append_bounded(text, after_dollar());
      } else if (letter == escape_ &&
                 (rest_.starts_with('"') || rest_.starts_with('$') || rest_.starts_with(escape_))) {
        text += take();
      } else {
        text += letter;
      }
    }
    return text;
  }

  // As in a shell, digits and single signs such as @ are names too.
  std::string_view take_name() {
    const auto length_while = [this](const auto& holds) -> size_t {
      return std::ranges::find_if_not(rest_, holds) - rest_.begin();
    };
    size_t size = length_while([](unsigned char letter) { return std::isdigit(letter) != 0; });
    if (size == 0)
      size = length_while(
          [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; });
    if (size == 0 && rest_.substr(0, 1).find_first_of("@*#?-$!") == 0) size = 1;
    const std::string_view name = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return name;
  }

  std::string after_dollar() {
    const bool has_braces = take_if('{');
    const std::string_view name = take_name();
    if (name.empty() && has_braces) fail("a ${{ must be followed by a variable's name");
    if (name.empty()) return "$";
    const auto found = variables_.find(name);
    const std::string* value = found == variables_.end() ? nullptr : &found->second;
    if (!has_braces || take_if('}')) return value != nullptr ? *value : "";
    if (++depth_ > kMaxNesting) fail("${{...}} is nested too deeply");
    std::string result = modified(name, value);
    --depth_;
    return result;
  }

  std::string modified(std::string_view name, const std::string* value) {
    const bool has_colon = take_if(':');
    if (rest_.empty()) fail("a ${{ lacks its }}");
    const char modifier = take();
    std::string text = value != nullptr ? *value : "";
    if (!has_colon && (modifier == '#' || modifier == '%')) return trimmed(text, modifier);
    if (!has_colon && modifier == '/') return replaced(text);
    if (modifier != '-' && modifier != '+' && modifier != '?')
      fail("the modifier in ${{{}{}{}...}} is not supported", name, has_colon ? ":" : "", modifier);
    std::string word = until('}');
    const bool is_set = has_colon ? !text.empty() : value != nullptr;
    if (modifier == '+') return is_set ? word : "";
    if (is_set) return text;
    if (modifier == '?') fail("{}: {}", name, word.empty() ? "it must have a value" : word);
    return word;
  }

  std::string trimmed(std::string_view value, char modifier) {
    const bool longest = take_if(modifier);
    const std::string written = until('}', true);
    ValuePattern pattern(written, steps_);
    Letters letters = letters_of(value);
    if (modifier == '#')
      return text_of(std::span(letters).subspan(pattern.match(letters, longest).value_or(0)));
    pattern.reverse();
    const Letters reversed(letters.rbegin(), letters.rend());
    letters.resize(letters.size() - pattern.match(reversed, longest).value_or(0));
    return text_of(letters);
  }

  std::string replaced(std::string_view value) {
    const bool replaces_all = take_if('/');
    const std::string written = until('/', true);
    const std::string replacement = until('}');
    ValuePattern pattern(written, steps_);
    const Letters letters = letters_of(value);
    std::string text;
    for (std::span<const std::string_view> rest(letters); !rest.empty();) {
      const size_t length = pattern.match(rest, true).value_or(0);
      append_bounded(text, length > 0 ? replacement : rest.front());
      rest = rest.subspan(std::max<size_t>(length, 1));
      if (length > 0 && !replaces_all) return text + text_of(rest);
    }
    return text;
  }

  std::string_view rest_;
  const Variables& variables_;
  char escape_;
  bool has_quotes_;
  int depth_ = 0;
  size_t steps_ = 0;
};
// NOLINTEND(misc-no-recursion)

}  // namespace

std::string expand_word(std::string_view word, const Variables& variables, char escape) {
  return Expander(word, variables, escape, true).until(std::nullopt);
}

std::string expand_document(std::string_view text, const Variables& variables) {
  return Expander(text, variables, '\\', false).until(std::nullopt);
}

}  // namespace cordon::dockerfile
