// Env files. Their dialects disagree, so a value extends as far as any of them would take it.
#include "masking/syntax.h"

namespace cordon::masking {
namespace {

// The length of the first line of `text` with its continuations, after skipping `from` bytes.
size_t continued_line_length(std::string_view text, size_t from = 0) {
  for (size_t end; (end = text.find('\n', from)) != kNowhere; from = end + 1) {
    if (!ends_with_any(text.substr(0, end), {"\\", "\\\r"})) return end;
  }
  return text.size();
}

// As continued_line_length, but a PEM block that starts in the line is a part of it.
size_t unquoted_length(std::string_view text) {
  const size_t length = continued_line_length(text);
  const size_t begin = text.substr(0, length).find("-----BEGIN");
  if (begin == kNowhere || has(text.substr(0, begin), " #")) return length;
  return continued_line_length(text, text.find("-----END", begin));
}

// Takes "export NAME =" from `text` and returns the name, or takes nothing and returns "".
std::string_view take_assigned_name(std::string_view& text) {
  std::string_view rest = text;
  for (const std::string_view keyword : {"export", "set", "readonly", "local"}) {
    if (rest.starts_with(keyword) && starts_with_any(rest.substr(keyword.size()), {" ", "\t"})) {
      take(rest, keyword.size());
      take_while(rest, " \t");
    }
  }
  const std::string_view name = take_until(rest, "=: \t\r\n");
  take_while(rest, " \t");
  if (name.empty() || !is_alnum_or(name, "_.-")) return {};
  if (!starts_with_any(rest, {"=", ": ", ":\t"})) return {};
  take(rest, 1);
  // The padding of base64 would make a credential pass for a name.
  if (rest.starts_with('=')) return {};
  if (looks_like_token(name) && strip(rest.substr(0, rest.find('\n'))).empty()) return {};
  text = rest;
  return name;
}

Value take_unquoted_value(std::string_view& text) {
  const std::string_view line = text.substr(0, unquoted_length(text));
  size_t comment = 0;
  while ((comment = line.find('#', comment + 1)) != kNowhere && !is_in(line[comment - 1], " \t")) {
  }
  if (has(line, "\n")) comment = kNowhere;
  return {strip(take(text, std::min(comment, line.size())))};
}

// Leaves only blanks or a comment on the value's last line.
Value take_env_value(std::string_view& text) {
  const bool follows_blank = !take_while(text, " \t").empty();
  if (follows_blank && text.starts_with("# ")) return {};
  if (text.empty() || !is_in(text[0], kQuotes)) return take_unquoted_value(text);
  const bool is_triple = starts_with_any(text, {R"(""")", "'''"});
  const size_t close = is_triple ? text.find(text.substr(0, 3), 3) : find_closing_quote(text);
  if (close == kNowhere) return {strip(take(text, unquoted_length(text)))};
  const size_t end = continued_line_length(text, close);
  const std::string_view after = strip(text.substr(close + 1, end - close - 1));
  const bool is_comment = after.starts_with('#') && text[close + 1] != '#' && !has(after, "\n");
  if (after.empty() || is_comment) return unquote(take(text, close + 1));
  return {strip(take(text, end))};
}

bool scan_assignment(Finder& finder, const Scope& scope, std::string_view& text) {
  const std::string_view name = take_assigned_name(text);
  if (name.empty()) return false;
  const Value value = take_env_value(text);
  const std::string_view comment = take_until(text, "\n");
  if (is_secret_name(name)) {
    finder.mark_value(value);
  } else {
    finder.mark_unless_harmless(value);
  }
  finder.mark_in_text(comment);
  finder.end_entry(scope, name, value, comment);
  return true;
}

void scan_env_comment(Finder& finder, std::string_view line) {
  const Scope scope = finder.nest({}, take(line, 1));
  take_while(line, "# \t");
  // "# Note: text" is no assignment.
  std::string_view rest = line;
  const bool is_assignment = !take_assigned_name(rest).empty() && *(rest.data() - 1) == '=';
  if (is_assignment && scan_assignment(finder, scope, line)) return;
  finder.mark_in_text(line);
  finder.end_text(scope, strip(line));
}

bool is_direnv_command(std::string_view line) {
  const std::string_view command = take_word(line);
  return starts_with_any(command, {"source", "dotenv", "watch_", "PATH_", "path_", "log_"}) ||
         is_any(command, {"use", "layout", "strict_env", "env_vars_required", "eval", "unset",
                          "set", ".", "if", "then", "elif", "else", "fi", "for", "do", "done"});
}

// A name alone passes a variable on from the environment.
bool is_bare_variable(std::string_view line) {
  if (line.starts_with("export ")) line = strip(line.substr(line.find(' ')));
  return is_alnum_or(line, "_") && std::ranges::none_of(line, is_lower) &&
         (has(line, "_") || std::ranges::all_of(line, is_upper)) && !looks_like_token(line);
}

}  // namespace

void scan_env(Finder& finder, std::string_view text, Syntax syntax) {
  for (take_while(text, kBlanks); !text.empty(); take_while(text, kBlanks)) {
    if (text.starts_with('#')) {
      scan_env_comment(finder, take_until(text, "\n"));
    } else if (!scan_assignment(finder, {}, text)) {
      const std::string_view line = strip(take(text, unquoted_length(text)));
      if (syntax == Syntax::direnv && is_direnv_command(line)) {
        finder.mark_in_value({line});
      } else if (!is_bare_variable(line)) {
        finder.mark(line);
      }
      finder.end_text({}, line);
    }
  }
}

}  // namespace cordon::masking
