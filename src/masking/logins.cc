// Lists of hosts and logins: .netrc, .pgpass, .git-credentials and FETCH_HEAD.
#include "masking/syntax.h"

namespace cordon::masking {
namespace {

Value take_netrc_token(std::string_view& text) {
  take_while(text, kBlanks);
  const size_t close = text.starts_with('"') ? find_closing_quote(text) : 0;
  return unquote(take(text, text.find_first_of(kBlanks, close)));
}

// The offset of the fifth field of "host:port:database:user:password", or kNowhere.
size_t find_pgpass_password(std::string_view line) {
  int colons = 0;
  for (size_t at = 0; at < line.size(); ++at) {
    if (line[at] == '\\') {
      ++at;
    } else if (line[at] == ':' && ++colons == 4) {
      return at + 1;
    }
  }
  return kNowhere;
}

void mark_record(Finder& finder, std::string_view line, Syntax syntax) {
  const size_t password = syntax == Syntax::pgpass ? find_pgpass_password(line) : kNowhere;
  if (syntax == Syntax::fetch_head) {
    finder.mark_urls(line, Suspicion::known_tokens);
  } else if (password != kNowhere) {
    finder.mark(line.substr(password));
  } else if (line.starts_with('#')) {
    finder.mark_in_text(line);
  } else if (syntax == Syntax::git_credentials && has(line, "://")) {
    finder.mark_urls(line, Suspicion::any_token);
  } else {
    finder.mark(line);
  }
}

}  // namespace

void scan_netrc(Finder& finder, std::string_view text) {
  Scope machine;
  for (take_while(text, kBlanks); !text.empty(); take_while(text, kBlanks)) {
    if (text.starts_with('#')) {
      std::string_view comment = strip(take_until(text, "\n"));
      std::string_view rest = comment;
      finder.mark_in_text(take(rest, std::min(rest.find("password "), rest.find("password\t"))));
      take_word(rest);
      finder.mark(strip(rest));
      finder.end_text({}, comment);
      // Some programs know no comments, and would take this for the next machine.
      if (has_any(comment, {"machine", "default"})) machine = finder.nest(machine, comment);
      continue;
    }
    const std::string_view keyword = take_word(text);
    if (keyword == "machine") {
      machine = finder.nest({}, take_netrc_token(text).text);
    } else if (keyword == "default") {
      machine = finder.nest({}, keyword);
    } else if (is_any(keyword, {"login", "user", "port", "password", "passwd", "account"})) {
      const Value value = take_netrc_token(text);
      if (!is_any(keyword, {"login", "user", "port"}) || looks_like_token(value.text)) {
        finder.mark_value(value);
      }
      finder.end_entry(machine, keyword, value);
    } else {
      if (keyword != "macdef") finder.mark(keyword);
      finder.end_text(machine, keyword);
      machine = finder.nest(machine, keyword);
    }
  }
}

void scan_records(Finder& finder, std::string_view text, Syntax syntax) {
  for (take_while(text, kBlanks); !text.empty(); take_while(text, kBlanks)) {
    const std::string_view line = strip(take_until(text, "\n"));
    mark_record(finder, line, syntax);
    finder.end_text({}, line);
  }
}

}  // namespace cordon::masking
