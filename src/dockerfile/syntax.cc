#include "dockerfile/syntax.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "base/json.h"
#include "base/text.h"

namespace cordon::dockerfile {
namespace {

constexpr std::string_view kBlanks = " \t\v\f\r\n";
constexpr std::string_view kKeywords =
    "ADD ARG CMD COPY ENTRYPOINT ENV EXPOSE FROM HEALTHCHECK LABEL MAINTAINER ONBUILD RUN SHELL "
    "STOPSIGNAL USER VOLUME WORKDIR";

std::string_view without_leading(std::string_view text, std::string_view letters) {
  return text.substr(std::min(text.find_first_not_of(letters), text.size()));
}

std::string_view without_trailing(std::string_view text, std::string_view letters) {
  return text.substr(0, text.find_last_not_of(letters) + 1);
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
  text.remove_prefix(line.size());
  return line;
}

// Takes one word, with its quotes, from the front of `text`.
std::string_view take_word(std::string_view& text, char escape) {
  size_t size = 0;
  for (char quote = 0; size < text.size(); ++size) {
    const char letter = text[size];
    if (letter == escape && quote != '\'') {
      ++size;
    } else if (quote != 0) {
      if (letter == quote) quote = 0;
    } else if (letter == '\'' || letter == '"') {
      quote = letter;
    } else if (kBlanks.find(letter) != std::string_view::npos) {
      break;
    }
  }
  const std::string_view word = text.substr(0, size);
  text = without_leading(text.substr(word.size()), kBlanks);
  return word;
}

std::string unquoted(std::string_view word, char escape) {
  std::string text;
  char quote = 0;
  for (size_t at = 0; at < word.size(); ++at) {
    if (word[at] == escape) {
      text += word.substr(++at, 1);
    } else if (quote == 0 ? word[at] == '\'' || word[at] == '"' : word[at] == quote) {
      quote = quote == 0 ? word[at] : '\0';
    } else {
      text += word[at];
    }
  }
  return text;
}

std::string known_keyword(std::string_view written) {
  std::string keyword(written);
  for (char& letter : keyword)
    letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  const Strings known = split_fields(kKeywords);
  if (std::ranges::count(known, keyword) > 0) return keyword;
  const std::optional<std::string> nearest = nearest_word(keyword.substr(0, 40), known);
  fail("unknown instruction {}{}", written.substr(0, 40),
       nearest ? "; did you mean " + *nearest + "?" : "");
}

Instruction split_instruction(std::string_view text, char escape) {
  auto [keyword, rest] = split_first(text);
  Instruction instruction{.text = std::string(without_trailing(text, kBlanks)),
                          .keyword = known_keyword(keyword)};
  while (rest.starts_with("--")) {
    const std::string word = unquoted(take_word(rest, escape), escape).substr(2);
    if (word.empty()) break;
    const size_t equals = word.find('=');
    instruction.options.push_back({word.substr(0, equals)});
    if (equals != std::string::npos) instruction.options.back().value = word.substr(equals + 1);
  }
  instruction.arguments = rest;
  if (rest.empty()) fail("{} needs an argument", instruction.keyword);
  return instruction;
}

// A marker is a word of the form [FD]<<[-]NAME. A blank may follow the << too.
std::vector<Heredoc> find_heredocs(const Instruction& instruction) {
  std::vector<Heredoc> heredocs;
  const std::string& keyword = instruction.keyword;
  if ((keyword != "RUN" && keyword != "COPY" && keyword != "ADD") ||
      parse_exec_form(instruction.arguments))
    return heredocs;
  for (std::string_view rest = instruction.arguments; !rest.empty();) {
    const char* start = rest.data();
    std::string_view word = without_leading(take_word(rest, '\\'), "0123456789");
    if (!word.starts_with("<<")) continue;
    const bool strips_tabs = word.starts_with("<<-");
    word.remove_prefix(strips_tabs ? 3 : 2);
    if (word.empty()) word = take_word(rest, '\\');
    if (word.empty() || word.find('<') != std::string_view::npos) continue;
    heredocs.push_back({.marker = std::string(start, word.end()),
                        .name = unquoted(word, '\\'),
                        .is_quoted = word.find_first_of("'\"") != std::string_view::npos,
                        .strips_tabs = strips_tabs});
  }
  return heredocs;
}

// Any other front end is a program that the Dockerfile would have the builder run.
void check_syntax_directive(std::string_view image) {
  std::string_view name = image.substr(0, image.find_first_of(":@ "));
  if (name.starts_with("docker.io/")) name.remove_prefix(name.find('/') + 1);
  if (name != "docker/dockerfile" && name != "docker/dockerfile-upstream")
    fail("syntax={} is not supported; only docker/dockerfile is", image);
}

class InstructionReader {
 public:
  explicit InstructionReader(std::string_view text) : rest_(text) {
    if (rest_.starts_with("\xef\xbb\xbf")) rest_.remove_prefix(3);
  }

  [[nodiscard]] char escape() const { return escape_; }
  // The line that the next call starts at.
  [[nodiscard]] size_t line() const { return lines_read_ + 1; }

  // Returns false at the first line that is no directive.
  bool read_directive() {
    std::string_view rest = rest_;
    const std::string_view text = without_leading(take_line(rest), kBlanks);
    const size_t equals = text.find('=');
    if (!text.starts_with('#') || equals == std::string_view::npos) return false;
    const std::string name = lower_case(trim(text.substr(1, equals - 1)));
    const std::string_view value = trim(text.substr(equals + 1));
    if (value.empty() || (name != "syntax" && name != "escape" && name != "check")) return false;
    if (!directives_.insert(name).second) fail("the directive {} is given twice", name);
    if (name == "syntax") check_syntax_directive(value);
    if (name == "escape") {
      if (value != "\\" && value != "`") fail("the escape character must be \\ or `");
      escape_ = value.front();
    }
    next_line();
    return true;
  }

  // Skips comments and empty lines. Returns false at the end of the file.
  bool has_more() {
    for (; !rest_.empty(); next_line()) {
      std::string_view rest = rest_;
      const std::string_view text = without_leading(take_line(rest), kBlanks);
      if (!text.empty() && !text.starts_with('#')) return true;
    }
    return false;
  }

  Instruction read_instruction() {
    const size_t first_line = line();
    Instruction instruction =
        split_instruction(without_leading(read_joined_lines(), kBlanks), escape_);
    instruction.line = first_line;
    instruction.heredocs =
        find_heredocs(instruction.keyword == "ONBUILD" ? trigger_of(instruction) : instruction);
    for (Heredoc& heredoc : instruction.heredocs) read_body(heredoc);
    return instruction;
  }

 private:
  std::string_view next_line() {
    ++lines_read_;
    return take_line(rest_);
  }

  std::string read_joined_lines() {
    std::string text;
    while (has_more()) {
      const std::string_view line = without_trailing(next_line(), "\r\n");
      const std::string_view visible = without_trailing(line, " \t");
      if (!visible.ends_with(escape_) || visible.ends_with(std::string(2, escape_)))
        return text.append(line);
      text += visible.substr(0, visible.size() - 1);
    }
    return text;
  }

  [[nodiscard]] Instruction trigger_of(const Instruction& onbuild) const {
    Instruction trigger = split_instruction(onbuild.arguments, escape_);
    if (trigger.keyword == "ONBUILD" || trigger.keyword == "FROM" ||
        trigger.keyword == "MAINTAINER")
      fail("{} cannot follow ONBUILD", trigger.keyword);
    return trigger;
  }

  void read_body(Heredoc& heredoc) {
    while (!rest_.empty()) {
      const std::string_view text = next_line();
      if (without_leading(without_trailing(text, "\r\n"), heredoc.strips_tabs ? "\t" : "") ==
          heredoc.name)
        return;
      heredoc.body += text;
    }
    fail("the here-document {} has no end", heredoc.marker);
  }

  std::string_view rest_;
  size_t lines_read_ = 0;
  char escape_ = '\\';
  std::set<std::string> directives_;
};

}  // namespace

std::string Heredoc::content() const {
  std::string text;
  for (std::string_view rest = body; !rest.empty();)
    text += without_leading(take_line(rest), strips_tabs ? "\t" : "");
  return text;
}

Dockerfile parse_dockerfile(std::string_view text, std::string name) {
  if (text.size() > kMaxDockerfileBytes) fail("{}: it is larger than 1 MiB", name);
  if (text.find('\0') != std::string_view::npos) fail("{}: it is not a text file", name);
  InstructionReader reader(text);
  while (at_line(name, reader.line(), [&] { return reader.read_directive(); })) {
  }
  Dockerfile file{std::move(name), reader.escape()};
  while (reader.has_more())
    file.instructions.push_back(
        at_line(file.name, reader.line(), [&] { return reader.read_instruction(); }));
  return file;
}

Instruction parse_trigger(std::string_view text) {
  const std::string line = fmt::format("ONBUILD {}", text);
  InstructionReader reader(line);
  Instruction onbuild = reader.read_instruction();
  if (reader.has_more() || text.find('\0') != std::string_view::npos)
    fail("an ONBUILD trigger must be one instruction");
  Instruction trigger = split_instruction(onbuild.arguments, '\\');
  trigger.text = std::move(onbuild.text);
  trigger.heredocs = std::move(onbuild.heredocs);
  return trigger;
}

Strings split_words(std::string_view text, char escape) {
  Strings words;
  for (text = without_leading(text, kBlanks); !text.empty();)
    words.emplace_back(take_word(text, escape));
  return words;
}

Strings split_fields(std::string_view text) {
  Strings fields;
  for (auto parts = split_first(text); !parts.first.empty(); parts = split_first(parts.second))
    fields.emplace_back(parts.first);
  return fields;
}

std::pair<std::string_view, std::string_view> split_first(std::string_view text) {
  text = without_trailing(without_leading(text, kBlanks), kBlanks);
  const std::string_view first = text.substr(0, text.find_first_of(kBlanks));
  return {first, without_leading(text.substr(first.size()), kBlanks)};
}

std::optional<Strings> parse_exec_form(std::string_view text) {
  const Json list = text.starts_with('[') ? Json::parse_or_null(text) : Json();
  if (list.is_null()) return std::nullopt;
  Strings words;
  for (const Json& item : list.items()) {
    if (!item.is<std::string>() || item.string().find('\0') != std::string::npos)
      fail("a JSON list must hold only strings, without NUL");
    words.push_back(item.string());
  }
  return words;
}

std::string with_heredocs(std::string text, const std::vector<Heredoc>& heredocs) {
  for (const Heredoc& heredoc : heredocs) text += "\n" + heredoc.body + heredoc.name;
  return text;
}

}  // namespace cordon::dockerfile
