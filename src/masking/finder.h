// Collects the credentials of one text. A syntax's scanner marks the secret parts of an entry, in
// their order, and then ends the entry. Every view that it passes must point into that text.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "masking/words.h"

namespace cordon::masking {

// Where in a file something stands. Both are digests, so that a long header costs nothing later.
struct Scope {
  std::string name;      // does not depend on any credential
  std::string identity;  // the same only for an equivalent text, credentials included
};

struct Secret {
  size_t offset = 0;
  std::string_view value;
  Scope entry;
  char quote = 0;             // if it is a whole value in quotes
  bool needs_quotes = false;  // it is a bare number, where a string has to be quoted
};

struct Value {
  std::string_view text;  // without its quotes
  char quote = 0;
};

// How much of a text that is not known to be secret gets masked.
enum class Suspicion {
  known_tokens,  // URL credentials, assignments to secret names, and well-known kinds of token
  any_token,     // also whatever looks generated
};

class Finder {
 public:
  explicit Finder(std::string_view text) : text_(text) {}

  void mark(std::string_view part);
  // Leaves what is no credential under any name, such as `false` or a reference.
  void mark_value(const Value& value);
  void mark_bare_number(std::string_view number);
  void mark_urls(std::string_view word, Suspicion suspicion);
  // For comments and other free text.
  void mark_in_text(std::string_view text, Suspicion suspicion = Suspicion::any_token);
  // As mark_in_text, but marks the whole value where a partial mask would break its quoting.
  void mark_in_value(const Value& value, Suspicion suspicion = Suspicion::any_token);
  // For a variable, whose value is secret unless it is known to be harmless.
  void mark_unless_harmless(const Value& value);

  [[nodiscard]] Scope nest(const Scope& outer, std::string_view header) const;

  // The entry's identity is that of `scope`, `key`, `value` and `rest`, which can be any text.
  void end_entry(const Scope& scope, std::string_view key, const Value& value,
                 std::string_view rest = {});
  // For an entry without a key.
  void end_text(const Scope& scope, std::string_view text) { end_entry(scope, {}, {text}); }

  std::vector<Secret> finish() { return std::move(secrets_); }

 private:
  void mark_url(std::string_view scheme, std::string_view rest, Suspicion suspicion);
  void mark_user_info(std::string_view scheme, std::string_view user_info);
  void mark_url_tail(std::string_view tail, Suspicion suspicion);
  [[nodiscard]] std::string without_secrets(std::string_view part) const;

  std::string_view text_;
  std::vector<Secret> secrets_;
  size_t ended_ = 0;  // how many of them have their entry
};

// As trim, but an empty result still points into `text`.
std::string_view strip(std::string_view text, std::string_view set = kBlanks);

// The offset of the quote that closes the one at the start of `text`, or kNowhere.
size_t find_closing_quote(std::string_view text);

// Removes the quotes of a text that is one quoted string.
Value unquote(std::string_view text);

}  // namespace cordon::masking
