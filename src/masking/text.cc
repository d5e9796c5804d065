#include "masking/text.h"

#include <algorithm>

#include "base/text.h"

namespace cordon::masking {
namespace {

constexpr std::string_view kMaskInText = "cordon-masked";

using Parts = std::vector<std::string_view>;

// `parts` point into `text`.
std::string with_parts_masked(std::string_view text, Parts parts) {
  std::erase(parts, std::string_view());
  std::ranges::sort(parts, {}, &std::string_view::data);
  std::string masked;
  const char* done = text.data();
  for (const std::string_view part : parts) {
    if (part.data() >= done) masked.append(done, part.begin()).append(kMaskInText);
    done = std::max(done, part.data() + part.size());
  }
  return masked.append(done, text.data() + text.size());
}

// The password of "scheme://user:password@host", for the "://" at the start of `rest`.
std::string_view password_in_url(std::string_view rest) {
  take(rest, 3);
  std::string_view authority = take_until(rest, " \t\r\n/\"'`<>");
  const size_t at_sign = authority.rfind('@');
  if (at_sign == kNowhere) return {};
  authority = authority.substr(0, at_sign);
  take_until(authority, ":");
  take(authority, 1);
  return has_char(authority, "${") || authority == "%s" ? std::string_view() : authority;
}

// A webhook's URL is its own credential.
void find_webhook_token(std::string_view rest, Parts& parts) {
  constexpr size_t kShortestToken = 20;
  std::string_view url = take_until(rest, " \t\r\n\"'`<>)");
  if (!has_any(url, {"/webhook", "//hooks.", "/bot"}) || has(url, "github")) return;
  while (!url.empty()) {
    take_while(url, "/:?&=");
    const std::string_view part = take_until(url, "/:?&=");
    if (part.size() >= kShortestToken && is_alnum_or(part, "_-") && looks_like_token(part))
      parts.push_back(part);
  }
}

// The value at the start of `rest`, without its quotes. Empty if it is a reference, a pattern or an
// expression.
Value literal_at(std::string_view rest) {
  if (rest.starts_with("\\\"")) take(rest, 1);
  Value value;
  if (!rest.empty() && is_in(rest[0], "\"'")) value.quote = take(rest, 1)[0];
  value.text = value.quote != 0 ? take_until(rest, std::string{value.quote, '\n', '\\'})
                                : take_until(rest, " \t\r\n\"'`;&|,()\\");
  if (value.text.ends_with(":*")) value.text.remove_suffix(2);
  const bool is_literal = !value.text.empty() && !is_in(value.text[0], "$*.[{<%(^~/-=") &&
                          !has_any(value.text, {"${", "$(", ".*", ".+"}) &&
                          (value.quote != 0 || !rest.starts_with('('));
  return is_literal ? value : Value();
}

Parts find_logins(std::string_view text) {
  Parts parts;
  for (const std::string_view whole : split(text, '\n')) {
    std::string_view line = whole;
    std::string_view before;
    for (std::string_view word; !(word = take_word(line)).empty(); before = strip(word, "\"'!")) {
      const std::string_view rest(word.begin(), whole.end());
      const std::string_view earlier(whole.begin(), word.begin());
      const std::string_view value = literal_at(rest).text;
      if (is_any(before, {"Bearer", "Basic"})) {
        // Prose has these words too, and examples such as YOUR_TOKEN.
        const bool is_header = has(earlier, "uthorization") && !is_secret_name(value);
        if (is_header || (before == "Bearer" && std::ranges::any_of(value, is_digit)))
          parts.push_back(value);
      } else if (before == "-p" && has(earlier, "sshpass")) {
        parts.push_back(value);
      } else if (is_any(before, {"-u", "--user", "--auth", "-a"}) && has(value, ":") &&
                 !has_char(value, "/*$") && has_any(earlier, {"curl", "http", "wget"})) {
        parts.push_back(value.substr(value.find(':') + 1));
      } else if (word.starts_with("-p") && has_any(earlier, {"mysql", "mariadb", "sshpass"})) {
        parts.push_back(literal_at(rest.substr(2)).text);
      }
    }
  }
  std::erase(parts, "");
  return parts;
}

// Programs have many a `key` and `token` that is no credential.
bool can_only_name_a_credential(std::string_view name) {
  std::string letters = lower_case(name);
  std::erase_if(letters, [](char letter) { return !is_letter(letter); });
  return ends_with_any(letters,
                       {"password", "passwd", "passphrase", "secret", "apikey", "secretkey",
                        "accesskey", "accesstoken", "refreshtoken", "authtoken"}) ||
         ends_with_any(name, {"_TOKEN", "_PASS", "_PAT", "_PWD"});
}

// The literal value that `rest` gives to `name`, if that is a credential.
std::string_view credential_after(std::string_view name, std::string_view rest, TextKind kind) {
  const bool is_quoted_name = !take_while(rest, "\\\"'").empty();
  bool is_spaced = !take_while(rest, " \t").empty();
  const std::string_view sign = take_while(rest, "=:");
  is_spaced |= !take_while(rest, " \t").empty();
  const bool is_option = name.starts_with("--") && kind == TextKind::command && !is_quoted_name;
  if (!is_any(sign, {"=", ":", ":="}) && !(sign.empty() && is_option)) return {};
  const auto [value, quote] = literal_at(rest);
  const bool is_for_a_shell =
      sign != ":" && (is_option || (!is_spaced && (kind == TextKind::command ||
                                                   std::ranges::none_of(name, is_lower))));
  if (quote == 0 && !is_for_a_shell && kind != TextKind::settings) return {};
  if (value.size() < 4 || is_any(lower_case(value), {"true", "false", "null", "none", "bearer"}) ||
      (quote != 0 && has_char(value, " {")))
    return {};
  // Such as "password" and "GITHUB_TOKEN".
  if (is_secret_name(value) && std::ranges::none_of(value, is_digit)) return {};
  const bool is_generated = value.size() >= 16 && looks_like_token(value);
  return is_generated || can_only_name_a_credential(name) ? value : "";
}

}  // namespace

std::string mask_in_value(std::string_view value, Suspicion suspicion) {
  Finder finder(value);
  finder.mark_in_text(value, suspicion);
  Parts parts = find_logins(value);
  for (const Secret& secret : finder.finish()) parts.push_back(secret.value);
  return with_parts_masked(value, std::move(parts));
}

std::string mask_literals(std::string_view text, TextKind kind) {
  constexpr size_t kShortestToken = 16;
  const auto is_in_word = [](char letter) { return is_alnum(letter) || is_in(letter, "_-.+/~"); };
  Parts parts = find_logins(text);
  std::string_view previous;
  for (std::string_view rest = text; !rest.empty();) {
    if (!is_in_word(rest[0])) {
      if (rest.starts_with("://")) {
        parts.push_back(password_in_url(rest));
        find_webhook_token(rest, parts);
      }
      if (!is_in(rest[0], " \t:=\"'`") && !starts_with_any(rest, {", \"", ", '"})) previous = {};
      take(rest, 1);
      continue;
    }
    const std::string_view word =
        take(rest, std::ranges::find_if_not(rest, is_in_word) - rest.begin());
    if (word.size() >= kShortestToken &&
        (is_known_token(word) || (is_secret_name(previous) && looks_like_token(word))))
      parts.push_back(word);
    if (!rest.empty() && is_in(rest[0], "=:\"'\\ \t") && ends_with_secret_word(word))
      parts.push_back(credential_after(word, rest, kind));
    previous = word;
  }
  return with_parts_masked(text, std::move(parts));
}

bool passes_a_login(std::string_view text) { return !find_logins(text).empty(); }

}  // namespace cordon::masking
