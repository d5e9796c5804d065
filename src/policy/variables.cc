#include "policy/variables.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "policy/plain_text.h"

namespace cordon::policy {
namespace {

bool is_name(std::string_view name) {
  const auto allowed = [](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_' ||
           letter == '.' || letter == '-';
  };
  return !name.empty() && std::ranges::all_of(name, allowed);
}

class FileParser {
 public:
  FileParser(std::string_view text, std::string_view file_name)
      : text_(text), rest_(text), file_name_(file_name) {}

  std::vector<Variable> parse() {
    std::vector<Variable> variables;
    while (!rest_.empty()) {
      start_ = text_.size() - rest_.size();
      skip_blanks();
      if (at_line_end() || rest_.starts_with('#')) {
        take_until("\n");
      } else {
        variables.push_back(take_variable());
      }
      if (!rest_.empty()) rest_.remove_prefix(1);
    }
    return variables;
  }

 private:
  [[noreturn]] void reject(std::string_view problem) const {
    fail("{}, line {}: {}", file_name_, std::ranges::count(text_.substr(0, start_), '\n') + 1,
         problem);
  }

  [[nodiscard]] bool at_line_end() const { return rest_.empty() || rest_.front() == '\n'; }
  void skip_blanks() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t"), rest_.size()));
  }

  std::string_view take_until(std::string_view stops) {
    const std::string_view taken = rest_.substr(0, rest_.find_first_of(stops));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  Variable take_variable() {
    std::string_view name = trim(take_until("=:\n"));
    if (name.starts_with("export ") || name.starts_with("export\t")) name = trim(name.substr(6));
    if (!is_name(name) || rest_.starts_with("://"))
      reject("expected NAME=VALUE, with a name of letters, digits and _");
    if (at_line_end()) return {std::string(name), std::nullopt};
    rest_.remove_prefix(1);
    const std::string_view opening = trim(rest_.substr(0, rest_.find('\n')));
    if (opening.starts_with("“") || opening.starts_with("‘")) {
      reject("the value starts with a typographic quote; use \" or '");
    }
    const bool quoted = opening.starts_with('"') || opening.starts_with('\'') ||
                        (opening.starts_with('`') && is_in_backticks());
    return {std::string(name), quoted ? take_quoted() : take_bare()};
  }

  // Whether the line has nothing but blanks or a comment from `at` on.
  [[nodiscard]] bool ends_value(size_t at) const {
    const size_t next = rest_.find_first_not_of(" \t", at);
    return next == std::string_view::npos || rest_[next] == '\n' || rest_[next] == '#';
  }

  // As in dotenv, backticks quote a value only if they enclose all of it.
  [[nodiscard]] bool is_in_backticks() const {
    size_t at = rest_.find('`');
    do {
      at = rest_.find('`', at + 1);
      if (at == std::string_view::npos) return false;
    } while (rest_[at - 1] == '\\' && !ends_value(at + 1));
    return ends_value(at + 1);
  }

  std::string take_bare() {
    const std::string_view value = take_until("\n");
    return std::string(trim(value.substr(0, std::min(value.find(" #"), value.find("\t#")))));
  }

  // The character that the escape at the cursor stands for, if there is one. Outside double quotes,
  // a backslash escapes only the quote, and never the closing one: 'C:\dir\' ends in a backslash.
  [[nodiscard]] std::optional<char> escape_in(char quote) const {
    if (rest_.size() < 2 || rest_.front() != '\\') return std::nullopt;
    if (quote != '"')
      return rest_[1] == quote && !ends_value(2) ? std::optional(quote) : std::nullopt;
    const size_t index = std::string_view("nrt\"\\$").find(rest_[1]);
    if (index == std::string_view::npos) return std::nullopt;
    return std::string_view("\n\r\t\"\\$")[index];
  }

  std::string take_quoted() {
    skip_blanks();
    const char quote = rest_.front();
    std::string value;
    for (rest_.remove_prefix(1); !rest_.starts_with(quote);) {
      if (rest_.empty()) reject("the quote is never closed");
      const std::optional<char> escaped = escape_in(quote);
      value += escaped.value_or(rest_.front());
      rest_.remove_prefix(escaped ? 2 : 1);
    }
    if (!ends_value(1)) reject("there is text after the closing quote");
    take_until("\n");
    return value;
  }

  std::string_view text_;
  std::string_view rest_;
  std::string_view file_name_;
  size_t start_ = 0;
};

}  // namespace

bool is_variable_name(std::string_view text) {
  constexpr std::string_view kLetters =
      "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_";
  return !text.empty() && text.find_first_not_of(kLetters) == std::string_view::npos &&
         text[0] > '9';
}

Variable parse_variable(std::string_view text) {
  const size_t equals = text.find('=');
  Variable variable{std::string(text.substr(0, equals)), std::nullopt};
  if (!is_name(variable.name)) {
    fail("expected NAME or NAME=VALUE, with a name of letters, digits and _");
  }
  if (equals != std::string_view::npos) variable.value = text.substr(equals + 1);
  return variable;
}

std::vector<Variable> parse_variable_file(std::string_view content, std::string_view file_name) {
  return FileParser(plain_text(content, file_name), file_name).parse();
}

}  // namespace cordon::policy
