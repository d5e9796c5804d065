// Package managers' settings with one key on a line: INI and the block style of YAML.
#include <vector>

#include "masking/syntax.h"

namespace cordon::masking {
namespace {

struct SettingLine {
  std::string_view key;  // empty if the line has none
  Value value;
  std::string_view comment;
};

bool is_yaml(Syntax syntax) {
  return syntax == Syntax::yaml || syntax == Syntax::bundler || syntax == Syntax::gem_credentials;
}

size_t find_key_end(std::string_view line, Syntax syntax) {
  if (syntax == Syntax::npmrc) return line.find('=');
  if (syntax == Syntax::yarnrc) return line.find_first_of(" \t");
  if (syntax == Syntax::ini) {
    const size_t end = line.find_first_of("=:");
    return end != kNowhere && line.substr(end).starts_with("://") ? kNowhere : end;
  }
  const size_t end = std::min(line.find(": "), line.find(":\t"));
  return end == kNowhere && line.ends_with(':') ? line.size() - 1 : end;
}

SettingLine parse_setting(std::string_view line, Syntax syntax) {
  SettingLine setting;
  if (const size_t end = find_key_end(line, syntax); end != kNowhere && end > 0) {
    setting.key = unquote(strip(take(line, end))).text;
    line = strip(line.substr(1));
  }
  size_t end = is_yaml(syntax) ? line.find(" #") : kNowhere;
  if (starts_with_any(line, {"\"", "'"})) {
    const size_t close = find_closing_quote(line);
    const bool has_comment =
        close != kNowhere && starts_with_any(strip(line.substr(close + 1)), {"#", ";"});
    end = has_comment ? close + 1 : kNowhere;
  }
  setting.value = unquote(strip(take(line, end)));
  setting.comment = line;
  return setting;
}

bool is_secret_setting(std::string_view key, Syntax syntax) {
  if (syntax == Syntax::gem_credentials) return !key.empty();
  // Bundler keeps a host's credential under the host's name, with "__" for each dot.
  if (syntax == Syntax::bundler && has(key, "__")) {
    return !starts_with_any(key, {"BUNDLE_BUILD__", "BUNDLE_LOCAL__", "BUNDLE_MIRROR__",
                                  "BUNDLE_GEM__", "BUNDLE_PATH__"});
  }
  if (has(key, "//") && !has(key.substr(key.rfind('/')), ":")) return false;
  return is_secret_name(key.substr(key.rfind(':') + 1)) || key == "aws_access_key_id";
}

// These look generated, but are public, and their tool fails without them.
bool is_public_setting(std::string_view key) {
  take_while(key, "- ");  // of an item in a YAML list
  return is_any(key, {"checksum", "ca", "ca[]", "cert", "path", "yarnPath", "yarn-path",
                      "lastUpdateCheck", "role_arn"});
}

void scan_setting(Finder& finder, const Scope& scope, const SettingLine& setting, bool is_secret) {
  const Value& value = setting.value;
  finder.mark_in_value({setting.key});
  if (is_secret) {
    if (!is_any(value.text, {"|", "|-", ">", ">-", "---"})) finder.mark_value(value);
  } else if (!is_public_setting(setting.key) || has_any(value.text, {"://", "PRIVATE KEY"})) {
    finder.mark_in_value(value);
  }
  finder.mark_in_text(setting.comment);
  finder.end_entry(scope, setting.key, value, setting.comment);
}

void scan_settings_comment(Finder& finder, std::string_view line, Syntax syntax) {
  const Scope scope = finder.nest({}, take(line, 1));
  line = strip(line, "#; \t");
  const SettingLine setting = parse_setting(line, syntax);
  if (!has_char(setting.key, kBlanks) && is_secret_setting(setting.key, syntax)) {
    return scan_setting(finder, scope, setting, true);
  }
  finder.mark_in_text(line);
  finder.end_text(scope, line);
}

// A line that the more indented lines after it belong to.
struct ParentLine {
  size_t indent;
  Scope scope;
  bool is_secret;
  bool has_value;
};

}  // namespace

void scan_settings(Finder& finder, std::string_view text, Syntax syntax) {
  Scope section;
  std::vector<ParentLine> parents;
  for (; !text.empty(); take(text, 1)) {
    const size_t indent = take_while(text, " \t").size();
    const std::string_view line = strip(take_until(text, "\n"));
    if (line.empty()) continue;
    if (is_in(line[0], "#;")) {
      scan_settings_comment(finder, line, syntax);
      continue;
    }
    while (!parents.empty() && parents.back().indent >= indent) parents.pop_back();
    if (parents.empty() && !is_yaml(syntax) && line.starts_with('[')) {
      finder.mark_in_text(line, Suspicion::known_tokens);
      finder.end_text({}, line);
      section = finder.nest({}, line);
      continue;
    }
    const ParentLine parent = parents.empty() ? ParentLine{0, section} : parents.back();
    const SettingLine setting = parent.is_secret && parent.has_value ? SettingLine{{}, {line}}
                                                                     : parse_setting(line, syntax);
    // Every line of .npmrc has a key, so one without may be a stray credential.
    const bool is_stray =
        syntax == Syntax::npmrc && setting.key.empty() && !is_harmless_value(line);
    const bool is_secret = parent.is_secret || is_stray || is_secret_setting(setting.key, syntax);
    scan_setting(finder, parent.scope, setting, is_secret);
    if (syntax != Syntax::npmrc) {
      parents.push_back(
          {indent, finder.nest(parent.scope, setting.key), is_secret, !setting.value.text.empty()});
    }
  }
}

}  // namespace cordon::masking
