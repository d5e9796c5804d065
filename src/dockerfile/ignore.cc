#include "dockerfile/ignore.h"

#include <algorithm>

#include "base/error.h"
#include "base/glob.h"
#include "base/path.h"
#include "base/text.h"

namespace cordon::dockerfile {
namespace {

// Docker would fail on such a pattern. Skipping it could let a file in that was meant to stay out.
void check_brackets(std::string_view pattern) {
  bool is_open = false;
  for (size_t at = 0; at < pattern.size(); ++at) {
    if (pattern[at] == '\\') {
      ++at;
    } else if (pattern[at] == '[' || pattern[at] == ']') {
      is_open = pattern[at] == '[';
    }
  }
  if (is_open) fail("the pattern {} lacks a ]", pattern);
}

}  // namespace

IgnoreRules IgnoreRules::parse_file(std::string_view text) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  IgnoreRules rules;
  for (const std::string_view line : split(text, '\n')) {
    if (!line.starts_with('#') && !trim(line).empty()) rules.add(trim(line));
  }
  return rules;
}

void IgnoreRules::add(std::string_view pattern) {
  const bool is_exception = pattern.starts_with('!');
  if (is_exception) pattern = trim(pattern.substr(1));
  if (pattern.empty()) fail("a pattern is empty");
  check_brackets(pattern);
  const std::string clean = normalize(join("/", pattern));
  if (clean == "/" || pattern.starts_with("../")) return;
  Rule rule{.is_exception = is_exception};
  for (std::string_view name : split(clean, '/')) {
    if (name.starts_with("**")) {
      rule.names.emplace_back("**");
      if (name == "**") continue;
      name.remove_prefix(1);  // **.log means **/*.log
    }
    rule.names.emplace_back(name);
  }
  // A last ** matches what is in a directory, but not the directory.
  if (rule.names.back() == "**") rule.names.back() = "*";
  rule.glob = join_strings(rule.names, "/") + "/**";
  rules_.push_back(std::move(rule));
}

bool IgnoreRules::ignores(std::string_view path) const {
  for (size_t index = rules_.size(); index-- > 0;) {
    const Rule& rule = rules_[index];
    // Most rules are plain names, and this check spares the matching for nearly every path.
    const std::string& last = rule.names.back();
    if (!has_wildcards(last) && path.find(last) == std::string_view::npos) continue;
    if (glob_matches(rule.glob, path)) return !rule.is_exception;
  }
  return false;
}

bool IgnoreRules::may_keep_beneath(std::string_view directory) const {
  const std::vector<std::string_view> names = split(directory, '/');
  return std::ranges::any_of(rules_, [&](const Rule& rule) {
    if (!rule.is_exception) return false;
    for (size_t at = 0; at < rule.names.size(); ++at) {
      if (at == names.size() || rule.names[at] == "**") return true;
      if (!name_matches(rule.names[at], names[at])) return false;
    }
    return false;
  });
}

}  // namespace cordon::dockerfile
