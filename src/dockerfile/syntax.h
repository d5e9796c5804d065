// Splits a Dockerfile into instructions, as BuildKit does. Nothing is expanded yet.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace cordon::dockerfile {

using Strings = std::vector<std::string>;

inline constexpr size_t kMaxDockerfileBytes = 1 << 20;

struct Heredoc {
  std::string marker;  // such as <<-"EOF"
  std::string name;
  std::string body;  // as written
  bool is_quoted = false;
  bool strips_tabs = false;

  [[nodiscard]] std::string content() const;
};

struct Option {
  std::string name;  // without its dashes
  std::optional<std::string> value;
};

struct Instruction {
  size_t line = 0;
  std::string text;     // its lines joined, without comments and here-documents
  std::string keyword;  // in upper case, and known
  std::vector<Option> options;
  std::string arguments;  // what follows the options
  std::vector<Heredoc> heredocs;
};

struct Dockerfile {
  std::string name;  // for messages
  char escape = '\\';
  std::vector<Instruction> instructions;
};

// Throws an Error that starts with "NAME:LINE: ".
Dockerfile parse_dockerfile(std::string_view text, std::string name);

// An image's ONBUILD trigger.
Instruction parse_trigger(std::string_view text);

// Splits at white space that is neither quoted nor escaped. The words keep their quotes.
Strings split_words(std::string_view text, char escape);
// Splits at all white space.
Strings split_fields(std::string_view text);
// The first field, and the trimmed rest.
std::pair<std::string_view, std::string_view> split_first(std::string_view text);

// Returns nullopt unless `text` is a JSON array. Throws if that holds anything but strings.
std::optional<Strings> parse_exec_form(std::string_view text);

// `text`, followed by the here-documents as a shell reads them.
std::string with_heredocs(std::string text, const std::vector<Heredoc>& heredocs);

// Calls `action`, and puts the place before the message of an Error that it throws.
template <typename Action>
auto at_line(std::string_view file, size_t line, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    throw Error(fmt::format("{}:{}: {}", file, line, error.what()), error.code());
  }
}

}  // namespace cordon::dockerfile
