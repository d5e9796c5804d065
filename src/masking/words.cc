#include "masking/words.h"

#include <string>

#include "base/text.h"

namespace cordon::masking {
namespace {

constexpr size_t kMaxNumberDigits = 12;
constexpr size_t kMaxWordLetters = 20;
constexpr size_t kMinTokenBytes = 8;
constexpr size_t kMaxHarmlessWords = 6;

template <typename Test>
std::string_view take_matching(std::string_view& text, Test test) {
  return take(text, std::ranges::find_if_not(text, test) - text.begin());
}

// Returns the next run of letters and digits, which is empty at the end of `text`.
std::string_view take_run(std::string_view& text) {
  take_matching(text, [](char c) { return !is_alnum(c); });
  return take_matching(text, is_alnum);
}

// Splits "myAPIKey2" into "my", "API", "Key" and "2". `run` must not be empty.
std::string_view take_piece(std::string_view& run) {
  if (is_digit(run[0])) return take_matching(run, is_digit);
  std::string_view rest = run;
  const size_t capitals = take_matching(rest, is_upper).size();
  const size_t small = take_matching(rest, is_lower).size();
  return take(run, capitals > 1 && small > 0 ? capitals - 1 : capitals + small);
}

bool is_pronounceable(std::string_view letters) {
  size_t vowels = 0;
  size_t consonants_in_a_row = 0;
  for (const char c : letters) {
    const bool is_vowel = is_in(c, "aeiouyAEIOUY");
    vowels += is_vowel ? 1 : 0;
    consonants_in_a_row = is_vowel ? 0 : consonants_in_a_row + 1;
    if (consonants_in_a_row > 5) return false;
  }
  return letters.size() <= kMaxWordLetters && vowels * 6 >= letters.size();
}

bool is_random_run(std::string_view run) {
  const size_t size = run.size();
  if (size < kMinTokenBytes) return false;
  size_t pieces = 0;
  size_t numbers = 0;
  size_t digits = 0;
  for (; !run.empty(); ++pieces) {
    const std::string_view piece = take_piece(run);
    if (is_digit(piece[0])) {
      ++numbers;
      digits += piece.size();
    } else if (piece.size() >= kMinTokenBytes && !is_pronounceable(piece)) {
      return true;
    }
  }
  if (digits == size) return digits > kMaxNumberDigits;
  return numbers > 1 || digits > 2 || pieces * 3 > size || (digits > 0 && size >= 16);
}

bool mixes_letters_and_digits(std::string_view run) {
  return std::ranges::any_of(run, is_letter) && std::ranges::any_of(run, is_digit);
}

bool has_issuer_prefix(std::string_view word) {
  return word.size() >= 12 &&
         starts_with_any(word, {"sk-",  "sk_",  "rk_",   "whsec_", "ghp_",        "gho_",  "ghu_",
                                "ghs_", "ghr_", "glpat", "xoxb-",  "github_pat_", "xoxp-", "xapp-",
                                "AKIA", "ASIA", "AIza",  "ya29.",  "pypi-Ag",     "eyJ",   "hvs."});
}

bool is_secret_word(std::string_view word) {
  if (is_any(word, {"bypass", "compass", "askpass", "monkey", "hotkey"})) return false;
  return has_any(word, {"passwor", "passwd", "passphrase", "passcode", "secret", "credential"}) ||
         ends_with_any(word, {"token", "tokens", "key", "keys", "pass", "pwd", "pw", "salt"}) ||
         is_any(word, {"auth",   "oauth",     "authorization", "pin",  "pepper", "psk",      "pat",
                       "sig",    "signature", "otp",           "totp", "cookie", "mnemonic", "jwt",
                       "bearer", "creds",     "seed",          "hmac", "priv",   "private"});
}

// As the last word of a name, these make it a fact about a credential, not the credential itself.
bool is_descriptive_word(std::string_view word) {
  return is_any(
      word,
      {"url",      "uri",        "endpoint", "host",    "port",    "domain",    "file",
       "path",     "dir",        "ttl",      "timeout", "expiry",  "expires",   "in",
       "lifetime", "seconds",    "minutes",  "hours",   "days",    "enabled",   "disabled",
       "required", "expiration", "length",   "size",    "limit",   "rounds",    "type",
       "method",   "mode",       "provider", "driver",  "issuer",  "algorithm", "audience",
       "region",   "name",       "store",    "helpers", "process", "source",    "instructions"});
}

bool is_dns_name(std::string_view word) {
  if (const size_t colon = word.rfind(':');
      colon != kNowhere && parse_number<uint16_t>(word.substr(colon + 1))) {
    word = word.substr(0, colon);
  }
  return is_alnum_or(word, ".-") && std::ranges::none_of(word, is_upper) &&
         ends_with_any(word, {".com", ".net", ".org", ".io", ".co", ".dev", ".app", ".cloud",
                              ".tech", ".local", ".internal", ".test", ".example"});
}

// "s3" and "sqlite3" are names of things, but "hunter2" may be a password.
bool has_only_plain_runs(std::string_view word) {
  for (std::string_view run; !(run = take_run(word)).empty();) {
    if (run.size() > 5 && mixes_letters_and_digits(run) &&
        !starts_with_any(lower_case(run), {"sqlite", "mysql", "python", "oauth", "sha", "utf",
                                           "base64", "argon2", "node", "llama", "log4j"})) {
      return false;
    }
  }
  return true;
}

bool is_harmless_character(std::string_view word, size_t at) {
  const char c = word[at];
  const char next = at + 1 < word.size() ? word[at + 1] : '\0';
  // A colon before a word may join a user and a password.
  if (c == ':') return is_digit(next) || is_in(next, "/.*$:\\~");
  if (c == '\\') return word.size() > 2 && word[1] == ':';
  return is_alnum(c) || is_in(c, "_-./,~*@<>[]") || (c == '+' && at == 0) ||
         static_cast<unsigned char>(c) >= 0x80;
}

bool is_harmless_literal(std::string_view word) {
  if (is_dns_name(word) && !has_issuer_prefix(word)) return true;
  for (size_t at = 0; at < word.size(); ++at) {
    if (!is_harmless_character(word, at)) return false;
  }
  const size_t at_sign = word.rfind('@');
  if (at_sign != kNowhere &&
      (!has_char(word.substr(at_sign), "./") || has(word.substr(0, at_sign), ":"))) {
    return false;
  }
  return !looks_like_token(word) && (has_char(word, "/.") || has_only_plain_runs(word));
}

std::string_view take_variable_name(std::string_view& text) {
  return take_matching(text, [](char c) { return is_alnum(c) || c == '_'; });
}

// Takes $NAME, ${NAME} or ${NAME:-default} from `text`. False if it could be something else.
bool take_harmless_reference(std::string_view& text) {
  const char* begin = text.data();
  take(text, 1);
  if (!text.starts_with('{')) {
    const std::string_view name = take_variable_name(text);
    return is_reference({begin, name.size() + 1});
  }
  take(text, 1);
  const std::string_view name = take_variable_name(text);
  take_while(text, ":-");
  const std::string_view fallback = take_until(text, "}");
  return !take(text, 1).empty() && !looks_like_token(name) &&
         (fallback.empty() || (!is_secret_name(name) && is_harmless_literal(fallback)));
}

bool is_harmless_word(std::string_view word) {
  if (word.starts_with('-') && has(word, "=")) {
    const std::string_view option = take_until(word, "=");
    if (is_secret_name(option) || !is_harmless_literal(option)) return false;
    take(word, 1);
  }
  while (!word.empty()) {
    std::string_view literal = take_until(word, "$");
    if (!word.empty() && literal.ends_with(':')) literal.remove_suffix(1);
    if (!is_harmless_literal(literal)) return false;
    if (!word.empty() && !take_harmless_reference(word)) return false;
  }
  return true;
}

}  // namespace

size_t find_placeholder(std::string_view text, size_t from) {
  for (; (from = text.find(kPlaceholderPrefix, from)) != kNowhere; ++from) {
    if (is_placeholder(text.substr(from, kPlaceholderBytes))) return from;
  }
  return kNowhere;
}

bool is_placeholder(std::string_view text) {
  return text.size() == kPlaceholderBytes && text.starts_with(kPlaceholderPrefix) &&
         text.find_first_not_of("0123456789abcdef", kPlaceholderPrefix.size()) == kNowhere;
}

bool is_secret_name(std::string_view name) {
  bool is_secret = false;
  std::string word;
  for (std::string_view run; !(run = take_run(name)).empty();) {
    while (!run.empty()) {
      const bool follows_bound = is_any(word, {"max", "min", "num"});
      word = lower_case(take_piece(run));
      if (!(follows_bound && word.ends_with('s')) && is_secret_word(word)) is_secret = true;
    }
  }
  return is_secret && !is_descriptive_word(word);
}

bool ends_with_secret_word(std::string_view name) {
  std::string_view last;
  for (std::string_view run; !(run = take_run(name)).empty();) {
    while (!run.empty()) last = take_piece(run);
  }
  return is_secret_word(lower_case(last));
}

bool looks_like_token(std::string_view text) {
  if (is_placeholder(text)) return false;
  if (has_issuer_prefix(text)) return true;
  // Licence keys and card numbers are made of groups that are each too short to judge.
  size_t groups = 0;
  for (std::string_view run; !(run = take_run(text)).empty();) {
    if (is_random_run(run)) return true;
    groups = run.size() >= 4 && std::ranges::any_of(run, is_digit) ? groups + 1 : 0;
    if (groups == 3) return true;
    if (!text.starts_with('-')) groups = 0;
  }
  return false;
}

bool is_known_token(std::string_view word) {
  return has_issuer_prefix(word) && looks_like_token(word.substr(2));
}

bool is_reference(std::string_view text) {
  if (take(text, 1) != "$") return false;
  if (text.starts_with('{') && text.ends_with('}')) {
    text = text.substr(1, text.size() - 2);
    // npm and Yarn mark an optional variable like this.
    while (!text.empty() && is_in(text.back(), "?:-")) text.remove_suffix(1);
  } else if (std::ranges::any_of(text, is_lower)) {
    return false;  // more likely a password, such as $ecret
  }
  return !text.empty() && !is_digit(text[0]) && is_alnum_or(text, "_") && !looks_like_token(text);
}

bool is_harmless_value(std::string_view value) {
  if (has(value, "\n")) return false;
  size_t count = 0;
  for (std::string_view word; !(word = take_word(value)).empty();) {
    // As in "Bearer abc" and "--password abc".
    const bool announces_secret = !value.empty() && (is_secret_name(word) || word == "Basic");
    if (++count > kMaxHarmlessWords || announces_secret || !is_harmless_word(word)) return false;
  }
  return true;
}

}  // namespace cordon::masking
