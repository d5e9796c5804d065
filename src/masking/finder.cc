#include "masking/finder.h"

#include "base/hash.h"
#include "base/text.h"

namespace cordon::masking {
namespace {

constexpr std::string_view kSchemeEnd = "://";
constexpr std::string_view kWordPunctuation = "\"'`()<>[],.;:";

std::string digest_of(Words parts) {
  Digest digest(kSha256Bytes);
  for (const std::string_view part : parts) {
    digest.add(std::to_string(part.size())).add(":").add(part);
  }
  return digest.finish();
}

// Whether every syntax reads `text` alike in any quotes and without them.
bool is_indifferent_to_quotes(std::string_view text) { return is_alnum_or(text, "_-.,/:@+=%"); }

bool is_token(std::string_view word, Suspicion suspicion) {
  return suspicion == Suspicion::any_token ? looks_like_token(word) : is_known_token(word);
}

bool names_secret(std::string_view name, Suspicion suspicion) {
  return suspicion == Suspicion::any_token ? is_secret_name(name) : ends_with_secret_word(name);
}

// Where the scheme begins that ends at `end`.
size_t scheme_start(std::string_view text, size_t end) {
  while (end > 0 && (is_alnum(text[end - 1]) || text[end - 1] == '+')) --end;
  return end;
}

// Whether what follows the colon of "host:port" cannot be a port.
bool has_odd_port(std::string_view host) {
  const size_t colon = host.find(':');
  if (colon == kNowhere || host.starts_with('[') || host.starts_with("${")) return false;
  const std::string_view port = host.substr(colon + 1);
  return !std::ranges::all_of(port, is_digit) && !port.starts_with("${") && !is_reference(port);
}

// The offset of the "@" that ends the user info of what follows a scheme, or kNowhere. People do
// not escape their passwords, so it can lie beyond what a strict parser takes for the authority.
size_t find_user_info_end(std::string_view rest) {
  const std::string_view authority = rest.substr(0, rest.find_first_of("/?#;,"));
  const size_t strict = authority.rfind('@');
  if (!has(authority.substr(0, strict), ":")) return strict;
  if (strict == kNowhere && has_odd_port(authority)) return rest.rfind('@');
  const size_t last = rest.substr(0, rest.find('=', authority.size())).rfind('@');
  return last != kNowhere && rest[last - 1] != '/' ? last : strict;
}

// "user:password@host", without a scheme.
bool is_login_at_host(std::string_view word) {
  const size_t at_sign = word.rfind('@');
  return at_sign != kNowhere && has(word.substr(0, at_sign), ":") &&
         !word.substr(at_sign).starts_with("@{");
}

// The offset just after the "=" or ":" that follows a secret's name in `word`, or kNowhere.
size_t find_secret_assignment(std::string_view word, Suspicion suspicion) {
  for (size_t start = 0, end; (end = word.find_first_of("=:", start)) != kNowhere;) {
    const std::string_view name = word.substr(start, end - start);
    // As in "me:pw@proxy:8080".
    const bool ends_in_host =
        word[end] == ':' && has(name, "@") && is_alnum_or(name.substr(name.rfind('@') + 1), "_.-");
    if (!ends_in_host && names_secret(name, suspicion)) return end + 1;
    start = end + 1;
  }
  return kNowhere;
}

}  // namespace

std::string_view strip(std::string_view text, std::string_view set) {
  take_while(text, set);
  return text.substr(0, text.find_last_not_of(set) + 1);
}

size_t find_closing_quote(std::string_view text) {
  for (size_t at = 1; at < text.size(); ++at) {
    if (text[at] == text[0]) return at;
    if (text[at] == '\\') ++at;
  }
  return kNowhere;
}

Value unquote(std::string_view text) {
  if (text.size() < 2 || !is_in(text[0], kQuotes) || find_closing_quote(text) != text.size() - 1) {
    return {text};
  }
  return {text.substr(1, text.size() - 2), text[0]};
}

void Finder::mark(std::string_view part) {
  if (!part.empty()) secrets_.push_back({static_cast<size_t>(part.data() - text_.data()), part});
}

void Finder::mark_value(const Value& value) {
  if (value.text.empty() || is_any(lower_case(value.text), {"true", "false", "null"})) return;
  if (is_reference(value.text) && (value.quote != '\'' || value.text[1] == '{')) return;
  mark(value.text);
  secrets_.back().quote = value.quote;
}

void Finder::mark_bare_number(std::string_view number) {
  mark(number);
  secrets_.back().needs_quotes = true;
}

void Finder::mark_user_info(std::string_view scheme, std::string_view user_info) {
  const std::string_view user = take_until(user_info, ":");
  take(user_info, 1);
  // Without a real password, the user name is the credential, unless the protocol has accounts.
  const bool has_password = !is_any(user_info, {"", "x-oauth-basic"});
  const bool is_account =
      has_password || user == "git" || has_any(scheme, {"ssh", "sql", "postgres", "mongo"});
  if (!is_reference(user) && (!is_account || looks_like_token(user))) mark(user);
  if (has_password && !is_reference(user_info)) mark(user_info);
}

void Finder::mark_url_tail(std::string_view tail, Suspicion suspicion) {
  bool is_in_query = false;
  while (!tail.empty()) {
    is_in_query |= has(take_while(tail, "/?#&;,"), "?");
    const std::string_view part = take_until(tail, "/?#&;,=");
    if (is_token(part, suspicion)) mark(part);
    if (!tail.starts_with('=')) continue;
    take(tail, 1);
    const bool is_secret = is_secret_name(part) || part == "code";
    const std::string_view value = take_until(tail, is_secret && is_in_query ? "&" : "&;");
    if (is_secret || is_token(value, suspicion) ||
        find_secret_assignment(value, suspicion) != kNowhere) {
      mark_value({value});
    }
  }
}

void Finder::mark_url(std::string_view scheme, std::string_view rest, Suspicion suspicion) {
  const size_t user_info_end = find_user_info_end(rest);
  if (user_info_end != kNowhere) {
    mark_user_info(scheme, take(rest, user_info_end));
  } else if (!has(scheme, "ssh") && has_odd_port(rest.substr(0, rest.find_first_of("/?#;,")))) {
    // The start of a password with a blank in it.
    return mark(rest.substr(rest.find(':') + 1));
  }
  take_until(rest, "/?#;,");
  mark_url_tail(rest, suspicion);
}

void Finder::mark_urls(std::string_view word, Suspicion suspicion) {
  for (size_t end = word.find(kSchemeEnd); end != kNowhere;) {
    const size_t start = scheme_start(word, end);
    const std::string_view scheme = word.substr(start, end - start);
    take(word, end + kSchemeEnd.size());
    end = word.find(kSchemeEnd);
    std::string_view rest = word.substr(0, end == kNowhere ? end : scheme_start(word, end));
    rest = rest.substr(0, rest.find_last_not_of("\"'`)>],;") + 1);
    mark_url(scheme, rest, suspicion);
  }
}

void Finder::mark_in_text(std::string_view text, Suspicion suspicion) {
  bool mentions_secret = false;
  bool follows_secret_name = false;
  for (std::string_view word; !(word = take_word(text)).empty();) {
    const std::string_view before_url = word.substr(0, word.find(kSchemeEnd));
    const size_t value_start = follows_secret_name && is_in(word[0], "=:")
                                   ? 1
                                   : find_secret_assignment(before_url, suspicion);
    if (value_start != kNowhere) {
      const std::string_view rest(word.data() + value_start, text.data() + text.size());
      return mark_value(unquote(strip(rest)));
    }
    const std::string_view core = strip(word, kWordPunctuation);
    if (before_url.size() < word.size()) {
      mark_urls(word, suspicion);
    } else if (is_login_at_host(core)) {
      mark_url({}, core, suspicion);
    } else if (is_token(core, suspicion) || is_known_token(core.substr(core.rfind('=') + 1)) ||
               (mentions_secret && suspicion == Suspicion::any_token && !is_harmless_value(core) &&
                std::ranges::any_of(core, is_digit))) {
      mark(core);
    }
    follows_secret_name = names_secret(word, suspicion);
    mentions_secret |= follows_secret_name;
    // As in "--password abc", but not in "--extra-keys metadata.name".
    if (follows_secret_name && word.starts_with("--") &&
        !(word.ends_with("-keys") && is_harmless_value(text))) {
      return mark_value(unquote(strip(text)));
    }
  }
}

void Finder::mark_in_value(const Value& value, Suspicion suspicion) {
  const size_t before = secrets_.size();
  mark_in_text(value.text, suspicion);
  const bool breaks_syntax = std::any_of(secrets_.begin() + before, secrets_.end(), [](auto& each) {
    return has_char(each.value, "\"'\\{}");
  });
  if (!breaks_syntax) return;
  secrets_.resize(before);
  mark_value(value);
}

void Finder::mark_unless_harmless(const Value& value) {
  const std::string_view text = value.text;
  const size_t scheme_end = text.find(kSchemeEnd);
  if (scheme_end == kNowhere) {
    if (!is_harmless_value(text)) mark_value(value);
    return;
  }
  // Also "jdbc:postgresql://", and a list of URLs.
  const std::string_view scheme = text.substr(0, scheme_end);
  const bool is_url =
      is_alnum_or(scheme, "+:.-[\"") && !looks_like_token(scheme) && !has_char(text, " \t\r\n\\");
  if (is_url) return mark_urls(text, Suspicion::any_token);
  mark_value(value);
}

std::string Finder::without_secrets(std::string_view part) const {
  if (part.empty()) return {};
  size_t from = part.data() - text_.data();
  const size_t end = from + part.size();
  std::string kept;
  for (auto secret = std::ranges::lower_bound(secrets_, from, {}, &Secret::offset);
       secret != secrets_.end() && secret->offset < end; ++secret) {
    kept += text_.substr(from, secret->offset - from);
    from = std::min(secret->offset + secret->value.size(), end);
  }
  return kept += text_.substr(from, end - from);
}

Scope Finder::nest(const Scope& outer, std::string_view header) const {
  return {digest_of({outer.name, without_secrets(header)}), digest_of({outer.identity, header})};
}

void Finder::end_entry(const Scope& scope, std::string_view key, const Value& value,
                       std::string_view rest) {
  if (ended_ == secrets_.size()) return;
  const char quote = is_indifferent_to_quotes(value.text) ? '\0' : value.quote;
  Scope entry = nest(scope, key);
  entry.identity = digest_of({entry.identity, {&quote, 1}, value.text, strip(rest)});
  for (; ended_ < secrets_.size(); ++ended_) secrets_[ended_].entry = entry;
}

}  // namespace cordon::masking
