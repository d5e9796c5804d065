#include "plan/host/git_settings.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "policy/plain_text.h"

namespace cordon::plan {
namespace {

void skip_line(std::string_view& text) {
  text.remove_prefix(std::min(text.find('\n'), text.size()));
}

std::string take_value(std::string_view& text) {
  std::string value;
  std::string blanks;
  bool quoted = false;
  while (!text.empty() && text.front() != '\n') {
    char letter = text.front();
    text.remove_prefix(1);
    if (!quoted && (letter == '#' || letter == ';')) {
      skip_line(text);
    } else if (!quoted && (letter == ' ' || letter == '\t' || letter == '\r')) {
      if (!value.empty()) blanks += ' ';
    } else if (letter == '"') {
      value += std::exchange(blanks, {});
      quoted = !quoted;
    } else {
      value += std::exchange(blanks, {});
      if (letter == '\\' && !text.empty()) {
        if (text.starts_with("\r\n")) text.remove_prefix(1);
        letter = text.front();
        text.remove_prefix(1);
        if (letter == '\n') continue;
        if (letter == 'n' || letter == 't') letter = letter == 'n' ? '\n' : '\t';
      }
      value += letter;
    }
  }
  return value;
}

bool take_header(std::string_view& text, GitConfigEntry& entry) {
  const size_t name_end = text.find_first_of("] \t\n");
  if (name_end == std::string_view::npos) return false;
  entry.section = lower_case(text.substr(1, name_end - 1));
  entry.subsection.clear();
  text.remove_prefix(name_end);
  if (!text.starts_with(']')) {
    const size_t open = text.find('"');
    const size_t close = text.find("\"]", open + 1);
    if (open == std::string_view::npos || close == std::string_view::npos) return false;
    entry.subsection = text.substr(open + 1, close - open - 1);
    text.remove_prefix(close + 1);
  }
  text.remove_prefix(1);
  return true;
}

}  // namespace

std::vector<GitConfigEntry> parse_git_config(std::string_view text) {
  text = policy::without_byte_order_mark(text);
  std::vector<GitConfigEntry> entries;
  GitConfigEntry entry;
  while (!(text = trim(text)).empty()) {
    if (text.starts_with('#') || text.starts_with(';')) {
      skip_line(text);
    } else if (text.starts_with('[')) {
      if (!take_header(text, entry)) break;
    } else {
      const std::string_view key = text.substr(0, text.find_first_of("=\n"));
      text.remove_prefix(key.size());
      entry.key = lower_case(trim(key));
      entry.value = "true";
      if (text.starts_with('=')) entry.value = take_value(text = text.substr(1));
      entries.push_back(entry);
    }
  }
  return entries;
}

std::string quote_git_value(std::string_view text) {
  std::string quoted = "\"";
  for (const char letter : text) {
    if (letter == '"' || letter == '\\' || letter == '\n') quoted += '\\';
    quoted += letter == '\n' ? 'n' : letter;
  }
  return quoted + '"';
}

GitConfigEntry split_git_key(std::string_view key) {
  const size_t first = std::min(key.find('.'), key.size());
  const size_t last = std::min(key.rfind('.'), key.size());
  return {std::string(key.substr(0, first)),
          std::string(last > first ? key.substr(first + 1, last - first - 1) : ""),
          std::string(key.substr(std::min(last + 1, key.size())))};
}

std::string git_config_text(std::string_view key, std::optional<std::string_view> value) {
  const GitConfigEntry parts = split_git_key(key);
  return fmt::format("[{}{}]\n\t{}{}\n", parts.section,
                     parts.subsection.empty() ? "" : " " + quote_git_value(parts.subsection),
                     parts.key, value ? " = " + quote_git_value(*value) : "");
}

}  // namespace cordon::plan
