#include "masking/masking.h"

#include <fmt/format.h>

#include <map>
#include <set>
#include <vector>

#include "base/hash.h"
#include "base/path.h"
#include "masking/syntax.h"

namespace cordon::masking {
namespace {

// A few copies of an entry are an edit, but without a bound the result could grow quadratically.
constexpr size_t kMaxCopiesOfSecrets = 8;

// UTF-16 has a byte order mark or, for the ASCII of any name, zero bytes.
bool is_scannable(std::string_view text) {
  return !starts_with_any(text, {"\xff\xfe", "\xfe\xff"}) &&
         std::ranges::none_of(text, [](char c) { return static_cast<unsigned char>(c) < '\t'; });
}

Syntax syntax_of_file_or_copy(std::string_view path) {
  const Syntax syntax = syntax_of(path);
  const std::optional<std::string> original = original_of_editor_copy(base_name(path));
  const Syntax copied = original ? syntax_of(join(parent_of(path), *original)) : Syntax::unknown;
  return copied == Syntax::unknown ? syntax : copied;
}

std::vector<Secret> find_secrets(std::string_view path, std::string_view whole) {
  Finder finder(whole);
  const std::string_view text = without_bom(whole);
  switch (const Syntax syntax = syntax_of_file_or_copy(path)) {
    case Syntax::unknown:
    case Syntax::env:
    case Syntax::direnv: scan_env(finder, text, syntax); break;
    case Syntax::git_config: scan_git_config(finder, text); break;
    case Syntax::npmrc:
    case Syntax::yarnrc:
    case Syntax::ini:
    case Syntax::yaml:
    case Syntax::bundler:
    case Syntax::gem_credentials: scan_settings(finder, text, syntax); break;
    case Syntax::hcl_variables:
    case Syntax::json_variables:
    case Syntax::toml:
    case Syntax::json:
    case Syntax::composer_auth: scan_nested(finder, text, syntax); break;
    case Syntax::xml: scan_xml(finder, text); break;
    case Syntax::netrc: scan_netrc(finder, text); break;
    case Syntax::fetch_head:
    case Syntax::git_credentials:
    case Syntax::pgpass: scan_records(finder, text, syntax); break;
  }
  return finder.finish();
}

// Such a file can be one line to a scanner and many to its tool.
bool has_bare_carriage_return(std::string_view text) {
  for (size_t at = 0; (at = text.find('\r', at)) != kNowhere;) {
    ++at;
    if (at < text.size() && !is_in(text[at], "\r\n")) return true;
  }
  return false;
}

using Placeholders = std::set<std::string, std::less<>>;

Placeholders placeholders_in(std::string_view text) {
  Placeholders found;
  for (size_t at = 0; (at = find_placeholder(text, at)) != kNowhere; at += kPlaceholderBytes) {
    found.emplace(text.substr(at, kPlaceholderBytes));
  }
  return found;
}

struct Swap {
  Secret secret;
  std::string placeholder;
};

// Gives each credential of `text` a placeholder that no other has and `text` does not contain.
std::vector<Swap> plan_swaps(std::string_view path, std::string_view text) {
  Placeholders taken = placeholders_in(text);
  std::map<std::string, size_t> occurrences;
  std::vector<Swap> swaps;
  for (Secret& secret : find_secrets(path, text)) {
    if (is_placeholder(secret.value)) continue;
    size_t& occurrence = occurrences[secret.entry.name];
    std::string placeholder;
    do {
      const std::string seed = fmt::format("{}{}:{}", secret.entry.name, occurrence++, path);
      placeholder =
          (std::string(kPlaceholderPrefix) + sha256_hex(seed)).substr(0, kPlaceholderBytes);
    } while (!taken.insert(placeholder).second);
    swaps.push_back({std::move(secret), std::move(placeholder)});
  }
  return swaps;
}

std::string with_placeholders(std::string_view text, const std::vector<Swap>& swaps) {
  std::string masked;
  size_t from = 0;
  for (const auto& [secret, placeholder] : swaps) {
    const std::string_view quote = secret.needs_quotes ? "\"" : "";
    masked.append(text.substr(from, secret.offset - from));
    masked.append(quote).append(placeholder).append(quote);
    from = secret.offset + secret.value.size();
  }
  return masked.append(text.substr(from));
}

// Appends the value of `secret` in place of the placeholder that was just taken from `rest`.
// Returns the value's offset.
size_t append_real_value(std::string& text, std::string_view& rest, const Secret& secret) {
  if (secret.needs_quotes && text.ends_with('"') && rest.starts_with('"')) {
    text.pop_back();
    take(rest, 1);
  }
  // npm drops the quotes that a placeholder does not need, but the real value may.
  const bool lost_quotes = secret.quote != 0 && text.ends_with('=') &&
                           (rest.empty() || is_in(rest[0], "\r\n")) &&
                           !is_alnum_or(secret.value, "_-.");
  if (lost_quotes) text += secret.quote;
  const size_t offset = text.size();
  text += secret.value;
  if (lost_quotes) text += secret.quote;
  return offset;
}

// The values go back first, and the result is then read as its tool would read it. That also
// catches an entry that an open quote or a continuation line has made a part of another.
bool are_in_their_entries(std::string_view path, std::string_view text,
                          const std::map<size_t, const Secret*>& restored) {
  size_t confirmed = 0;
  for (const Secret& secret : find_secrets(path, text)) {
    const auto original = restored.find(secret.offset);
    if (original != restored.end() && original->second->value == secret.value &&
        original->second->entry.identity == secret.entry.identity) {
      ++confirmed;
    }
  }
  return confirmed == restored.size();
}

bool is_maskable(std::string_view text) {
  return is_scannable(text) && !has_bare_carriage_return(text);
}

std::optional<std::string> with_real_values(std::string_view path, std::string_view real,
                                            std::string_view edited) {
  if (!is_maskable(edited)) {
    // Saving a file as UTF-16 puts a zero byte after each character of a placeholder.
    std::string narrow(edited);
    std::erase(narrow, '\0');
    if (edited != real && has_placeholder(narrow)) return std::nullopt;
    return std::string(edited);
  }
  const Placeholders literal = placeholders_in(real);
  const std::vector<Swap> swaps = is_maskable(real) ? plan_swaps(path, real) : std::vector<Swap>();
  std::map<std::string_view, const Secret*> secrets;
  for (const Swap& swap : swaps) secrets[swap.placeholder] = &swap.secret;

  const size_t max_bytes = edited.size() + kMaxCopiesOfSecrets * real.size();
  std::string text;
  std::map<size_t, const Secret*> restored;
  for (size_t at; (at = find_placeholder(edited)) != kNowhere;) {
    text += take(edited, at);
    const std::string_view placeholder = take(edited, kPlaceholderBytes);
    if (literal.contains(placeholder)) {
      text += placeholder;
      continue;
    }
    const auto secret = secrets.find(placeholder);
    if (secret == secrets.end() || text.size() > max_bytes) return std::nullopt;
    restored[append_real_value(text, edited, *secret->second)] = secret->second;
  }
  text += edited;
  if (!are_in_their_entries(path, text, restored)) return std::nullopt;
  return text;
}

std::vector<Swap> plan_known_swaps(std::string_view path, std::string_view real,
                                   std::string_view edited) {
  // A value is also known by its entry's name alone, so that an edit beside it does not reveal it.
  const std::vector<Swap> known = plan_swaps(path, real);
  std::multimap<std::pair<std::string_view, std::string_view>, std::string_view> placeholders;
  for (const auto& [secret, placeholder] : known) {
    placeholders.insert({{secret.entry.identity, secret.value}, placeholder});
    placeholders.insert({{secret.entry.name, secret.value}, placeholder});
  }
  std::vector<Swap> swaps;
  for (const Secret& secret : find_secrets(path, edited)) {
    for (const std::string_view entry : Words{secret.entry.identity, secret.entry.name}) {
      const std::pair key(entry, secret.value);
      const auto first = placeholders.lower_bound(key);
      if (first == placeholders.end() || first->first != key) continue;
      swaps.push_back({secret, std::string(first->second)});
      // Equal entries take their placeholders in turn, and the last one serves any further copies.
      const auto next = std::next(first);
      if (next != placeholders.end() && next->first == key) placeholders.erase(first);
      break;
    }
  }
  return swaps;
}

}  // namespace

std::optional<std::string> mask_secrets(std::string_view path, std::string_view text) {
  if (!is_maskable(text)) return std::nullopt;
  return with_placeholders(text, plan_swaps(path, text));
}

std::vector<std::string> secret_values(std::string_view path, std::string_view text) {
  std::vector<std::string> values;
  if (!is_maskable(text)) return values;
  for (const Secret& secret : find_secrets(path, text)) values.emplace_back(secret.value);
  return values;
}

bool has_placeholder(std::string_view text) {
  return find_placeholder(text) != std::string_view::npos;
}

std::optional<std::string> unmask_secrets(std::string_view path, std::string_view real,
                                          std::string_view edited) {
  return with_real_values(path, real, edited);
}

bool drops_a_secret(std::string_view path, std::string_view real, std::string_view edited) {
  const Placeholders kept = placeholders_in(edited);
  return std::ranges::any_of(plan_swaps(path, real),
                             [&](const auto& swap) { return !kept.contains(swap.placeholder); });
}

std::string mask_known_secrets(std::string_view path, std::string_view real,
                               std::string_view edited) {
  return with_placeholders(edited, plan_known_swaps(path, real, edited));
}

}  // namespace cordon::masking
