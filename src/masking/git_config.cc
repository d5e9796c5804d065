// git's settings. Branch names and paths can look like anything, so only known credentials count.
#include "base/text.h"
#include "masking/syntax.h"

namespace cordon::masking {
namespace {

struct GitSection {
  std::string name;  // in lower case, without the subsection
  Scope scope;
  Scope without_subsection;
};

GitSection scan_git_header(Finder& finder, std::string_view& text) {
  const std::string_view start = text;
  take(text, 1);
  const std::string_view name = take_until(text, " \t\"]\n");
  take_while(text, " \t");
  if (text.starts_with('"')) {
    size_t end = 1;
    for (; end < text.size() && !is_in(text[end], "\"\n"); ++end) {
      if (text[end] == '\\' && !text.substr(end + 1).starts_with('\n')) ++end;
    }
    finder.mark_urls(take(text, end), Suspicion::known_tokens);
  }
  take_until(text, "]\n");
  if (text.starts_with(']')) take(text, 1);
  const std::string_view header = strip(start.substr(0, start.size() - text.size()));
  finder.end_text({}, header);
  return {lower_case(name), finder.nest({}, header), finder.nest({}, name)};
}

// Takes a value with its quotes and continuation lines, up to a comment.
std::string_view take_git_value(std::string_view& text) {
  bool is_quoted = false;
  size_t end = 0;
  for (; end < text.size() && text[end] != '\n'; ++end) {
    if (text[end] == '"') is_quoted = !is_quoted;
    if (!is_quoted && is_in(text[end], "#;")) break;
    if (text[end] == '\\') end += text.substr(end + 1).starts_with("\r\n") ? 2 : 1;
  }
  return strip(take(text, end));
}

bool is_secret_git_key(std::string_view key) {
  if (ends_with_any(key, {"askpass", "bypass", "protected", "file", "path", "url", "cmd", "command",
                          "type", "store"})) {
    return false;
  }
  return has_any(key, {"password", "passwd", "passphrase", "token", "secret"}) ||
         ends_with_any(key, {"pass", "apikey", "api-key", "accesskey", "privatekey"}) ||
         is_any(key, {"extraheader", "key", "pat", "pwd", "auth", "oauth", "cookie"});
}

// True for "!f() { echo password=x; }; f", but not for "!gh auth git-credential".
bool is_inline_helper_script(std::string_view helper) {
  return has(helper, "!") && (has_any(helper, {"echo", "printf"}) || has_char(helper, "=;|{<") ||
                              looks_like_token(helper));
}

void mark_git_value(Finder& finder, std::string_view section, std::string_view key,
                    const Value& value) {
  if ((!is_any(section, {"alias", "color", "trailer"}) && is_secret_git_key(key)) ||
      (key == "helper" && is_inline_helper_script(value.text))) {
    finder.mark_value(value);
  } else if (is_any(key, {"url", "pushurl", "insteadof", "pushinsteadof"}) &&
             !has_char(value.text, " \t\"\\")) {
    // As free text, "github-private:org/app" would be an assignment to a secret name.
    finder.mark_urls(value.text, Suspicion::known_tokens);
  } else if (key == "username" && section == "credential") {
    finder.mark_in_value(value);
  } else if (has(value.text, "://") ||
             !(is_any(section, {"branch", "user"}) || is_any(key, {"fetch", "push", "branch"}))) {
    finder.mark_in_value(value, Suspicion::known_tokens);
  }
}

void scan_git_variable(Finder& finder, const GitSection& section, std::string_view& text) {
  const std::string_view start = text;
  const std::string_view key = take_until(text, "= \t\r\n#;");
  take_while(text, " \t\r");
  if (!is_alnum_or(key, "-") || !(text.empty() || is_in(text[0], "=\n#;"))) {
    text = start;
    const std::string_view line = strip(take_until(text, "\n"));
    finder.mark(line);
    return finder.end_text(section.scope, line);
  }
  if (text.starts_with('=')) take(text, 1);
  const std::string_view written = take_git_value(text);
  const Value value = written.starts_with('"') ? unquote(written) : Value{written};
  const std::string_view comment = take_until(text, "\n");
  const std::string name = lower_case(key);
  mark_git_value(finder, section.name, name, value);
  finder.mark_in_text(comment);
  // A remote's URL names its own destination, so the remote can be renamed.
  Scope scope = section.scope;
  if (section.name == "remote" && is_any(name, {"url", "pushurl"})) {
    scope.identity = section.without_subsection.identity;
  }
  finder.end_entry(scope, key, value, comment);
}

void scan_git_comment(Finder& finder, std::string_view line) {
  std::string_view rest = strip(line, "#; \t");
  const std::string key = lower_case(strip(take_until(rest, "=")));
  take(rest, 1);
  if (is_alnum_or(key, "-") && is_secret_git_key(key)) {
    finder.mark_value(unquote(strip(rest)));
  } else {
    finder.mark_in_text(line);
  }
  finder.end_text({}, line);
}

}  // namespace

void scan_git_config(Finder& finder, std::string_view text) {
  GitSection section;
  for (take_while(text, kBlanks); !text.empty(); take_while(text, kBlanks)) {
    if (text.starts_with('[')) {
      section = scan_git_header(finder, text);
    } else if (is_in(text[0], "#;")) {
      scan_git_comment(finder, strip(take_until(text, "\n")));
    } else {
      scan_git_variable(finder, section, text);
    }
  }
}

}  // namespace cordon::masking
