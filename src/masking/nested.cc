// JSON, TOML and HCL, which share their strings, brackets and assignments.
#include <optional>
#include <vector>

#include "masking/syntax.h"

namespace cordon::masking {
namespace {

class NestedScanner {
 public:
  NestedScanner(Finder& finder, std::string_view text, Syntax syntax)
      : finder_(finder), text_(text), syntax_(syntax) {}

  void scan() {
    while (!text_.empty()) {
      if (text_[0] == '\n' && is_bound_to_lines()) end_line();
      if (is_in(text_[0], kBlanks)) {
        take(text_, 1);
      } else if (starts_with_any(text_, {"#", "//", "/*"})) {
        scan_comment();
      } else if (syntax_ == Syntax::toml && text_[0] == '[' && levels_.size() == 1 && !key_) {
        scan_table_header();
      } else if (is_in(text_[0], "{}[](),=:")) {
        scan_punctuation(take(text_, 1)[0]);
      } else {
        scan_scalar();
      }
    }
    end_line();
  }

 private:
  struct Level {
    Scope scope;
    bool is_secret = false;
  };

  // A TOML line can hold a token and its registry. JSON's lines mean nothing.
  [[nodiscard]] bool is_bound_to_lines() const {
    return syntax_ == Syntax::toml || syntax_ == Syntax::hcl_variables;
  }
  [[nodiscard]] const Level& current() const { return key_ ? *key_ : levels_.back(); }

  void end_line() {
    finder_.end_entry(current().scope, {}, {}, line_);
    line_.clear();
    if (levels_.size() == 1) key_.reset();
  }

  void add_to_line(std::string_view token) { line_.append(token).push_back('\0'); }

  void scan_comment() {
    const size_t end = text_.starts_with("/*") ? text_.find("*/", 2) : text_.find('\n');
    const std::string_view comment = strip(take(text_, end));
    if (comment.starts_with("/*")) take(text_, 2);
    for (std::string_view rest = comment; !rest.empty(); take(rest, 1)) {
      finder_.mark_in_text(take_until(rest, "\n"));
    }
    add_to_line(comment);
    if (!is_bound_to_lines()) end_line();
  }

  void scan_table_header() {
    const std::string_view header = strip(take_until(text_, "\n"));
    finder_.mark_in_text(header, Suspicion::known_tokens);
    finder_.end_text({}, header);
    levels_[0] = {finder_.nest({}, header)};
  }

  void scan_punctuation(char c) {
    if (is_bound_to_lines()) add_to_line({&c, 1});
    if (is_in(c, "{[(")) levels_.push_back(Level(current()));
    if (is_in(c, "}])") && levels_.size() > 1) levels_.pop_back();
    if (!is_in(c, "=:")) key_.reset();
  }

  // Takes `open` bytes, and all up to and including `close`. Returns what lies between.
  Value take_delimited(size_t open, std::string_view close) {
    take(text_, open);
    const std::string_view inner = take(text_, text_.find(close));
    take(text_, close.size());
    return {inner, '"'};
  }

  Value take_heredoc() {
    const std::string_view marker = strip(take_until(text_, "\n"), "<-~ \t\r");
    const char* begin = text_.data();
    const char* end = begin;
    while (!take(text_, 1).empty() && strip(take_until(text_, "\n")) != marker) end = text_.data();
    return {strip({begin, end}), '"'};
  }

  Value take_scalar() {
    if (starts_with_any(text_, {R"(""")", "'''"})) return take_delimited(3, text_.substr(0, 3));
    if (text_.starts_with("<<")) return take_heredoc();
    if (text_[0] == '\'') return {take_delimited(1, "'").text, '\''};
    if (text_[0] != '"') return {take_until(text_, " \t\r\n{}[](),=:#")};
    const size_t close = find_closing_quote(text_);
    return unquote(take(text_, close == kNowhere ? close : close + 1));
  }

  [[nodiscard]] bool is_secret_key(std::string_view key) const {
    if (syntax_ != Syntax::composer_auth) {
      return levels_.back().is_secret || is_secret_name(key.substr(key.rfind('/') + 1));
    }
    // Translations are called auth.json too, so only Composer's own sections count.
    if (levels_.size() != 2) return levels_.back().is_secret && key != "username";
    return is_any(key,
                  {"http-basic", "bearer", "github-oauth", "gitlab-oauth", "gitlab-token",
                   "bitbucket-oauth", "forgejo-token", "custom-headers", "client-certificate"});
  }

  void mark_scalar(const Value& value) {
    const bool is_variable = syntax_ == Syntax::hcl_variables || syntax_ == Syntax::json_variables;
    const bool is_number = value.quote == 0 && is_digit(value.text[0]);
    if (is_number && (current().is_secret || looks_like_token(value.text))) {
      if (current().is_secret || is_variable) finder_.mark_bare_number(value.text);
    } else if (current().is_secret) {
      finder_.mark_value(value);
    } else if (is_variable || (value.quote == 0 && !key_)) {
      finder_.mark_unless_harmless(value);
    } else if (syntax_ != Syntax::composer_auth ||
               (is_alnum_or(value.text, "_-.+/=") && value.text.size() >= 16)) {
      finder_.mark_in_value(value);
    }
  }

  void scan_scalar() {
    const Value value = take_scalar();
    const size_t next = text_.find_first_not_of(is_bound_to_lines() ? " \t" : kBlanks);
    const bool is_key = next != kNowhere && is_in(text_[next], "=:") &&
                        (value.quote != 0 || !looks_like_token(value.text));
    if (is_key) {
      finder_.mark_urls(value.text, Suspicion::known_tokens);
      key_ = Level{finder_.nest(levels_.back().scope, value.text), is_secret_key(value.text)};
    } else {
      mark_scalar(value);
    }
    if (is_bound_to_lines()) {
      add_to_line(value.text);
      // The two kinds of quotes differ only in their escapes.
      if (has(value.text, "\\")) add_to_line({&value.quote, 1});
    } else {
      finder_.end_entry(current().scope, {}, value);
    }
  }

  Finder& finder_;
  std::string_view text_;
  Syntax syntax_;
  std::vector<Level> levels_{1};
  std::optional<Level> key_;  // the key whose value comes next
  std::string line_;          // the tokens of the current line
};

}  // namespace

void scan_nested(Finder& finder, std::string_view text, Syntax syntax) {
  NestedScanner(finder, text, syntax).scan();
}

}  // namespace cordon::masking
