#include "gitproxy/credentials.h"

#include <algorithm>

#include "base/text.h"
#include "masking/finder.h"
#include "masking/masking.h"
#include "masking/text.h"
#include "plan/host/git_settings.h"

namespace cordon::gitproxy {
namespace {

using namespace masking;

// Each holds a credential, or leads to one.
bool is_credential_key(const plan::GitConfigEntry& key) {
  if (key.section == "credential") return true;
  if (key.section == "http")
    return has_any(key.key, {"header", "cookie", "sslkey", "sslcert", "proxy"});
  if (key.section == "sendemail" || key.section == "imap")
    return has_any(key.key, {"pass", "user", "cert", "option", "tunnel"});
  if (is_any(key.section, {"alias", "color", "advice", "trailer"})) return false;
  return is_any(key.key, {"askpass", "sshcommand", "gitproxy", "proxy", "signingkey",
                          "defaultkeycommand"}) ||
         ends_with_secret_word(key.key);
}

bool is_generated_run(std::string_view run) {
  constexpr size_t kMinBytes = 16;
  return run.size() >= kMinBytes && std::ranges::any_of(run, is_digit) &&
         std::ranges::any_of(run, is_letter) && looks_like_token(run);
}

bool has_generated_run(std::string_view word) {
  while (!word.empty()) {
    const auto* end = std::ranges::find_if_not(word, is_alnum);
    if (is_generated_run(take(word, end - word.begin()))) return true;
    take(word, 1);
  }
  return false;
}

bool has_token(std::string_view text) {
  for (std::string_view word; !(word = take_word(text)).empty();) {
    // A path may hold a hash, as in /nix/store.
    if (!strip(word, "\"'!").starts_with('/') && has_generated_run(word)) return true;
  }
  return false;
}

bool line_has_credential(std::string_view line) {
  Finder urls(line);
  Finder others(line);
  std::string_view rest = line;
  for (std::string_view word; !(word = take_word(rest)).empty();) {
    urls.mark_urls(word, Suspicion::known_tokens);
    for (std::string_view part; !(part = take_until(word, "\"'=:;,()@/")).empty() || !word.empty();
         take(word, 1)) {
      if (is_known_token(part) && is_alnum_or(part, "_-.")) return true;
    }
  }
  others.mark_in_text(line, Suspicion::known_tokens);
  const auto is_literal = [](const Secret& each) { return is_alnum_or(each.value, "_-.~%!+=/"); };
  const auto is_generated = [](const Secret& each) { return has_generated_run(each.value); };
  return std::ranges::any_of(urls.finish(), is_literal) ||
         std::ranges::any_of(others.finish(), is_generated) ||
         (passes_a_login(line) && has_any(line, {"curl", "wget", "sshpass", "Authorization"}));
}

}  // namespace

bool is_credential(const protocol::GitSetting& setting) {
  const plan::GitConfigEntry key = plan::split_git_key(setting.key);
  if (key.section == "user" && is_any(key.key, {"name", "email"})) return false;
  const bool is_switch =
      setting.kind == protocol::GitSetting::Kind::flag || is_any(setting.value, {"true", "false"});
  if (is_credential_key(key) && (!is_switch || key.section == "credential")) return true;
  const std::string text = plan::git_config_text(setting.key, setting.value);
  return masking::mask_secrets(".gitconfig", text) != text || has_credential(setting.value) ||
         passes_a_login(setting.value) || has_token(setting.value) || has_token(key.subsection);
}

bool only_names_a_helper(const protocol::GitSetting& setting) {
  const plan::GitConfigEntry key = plan::split_git_key(setting.key);
  return key.section == "credential" && is_any(key.key, {"helper", "usehttppath"}) &&
         is_alnum_or(setting.value, "_-./") && !has_token(setting.value) &&
         !has_token(key.subsection) && !has(key.subsection, "@");
}

bool has_credential(std::string_view text) {
  return masking::is_private_key(text) || (has(text, "PRIVATE KEY-----\n") && has(text, "-END")) ||
         std::ranges::any_of(split(text, '\n'), line_has_credential);
}

std::string without_credentials(std::string_view text) {
  if (!has_credential(text)) return std::string(text);
  std::string kept;
  if (has(text, "PRIVATE KEY-----")) return kept;
  for (const std::string_view line : split(text, '\n')) {
    if (!line_has_credential(line)) kept.append(line) += '\n';
  }
  return kept;
}

}  // namespace cordon::gitproxy
