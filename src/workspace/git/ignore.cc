#include "workspace/git/ignore.h"

#include <ranges>

#include "base/glob.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/plain_text.h"

namespace cordon::workspace {

size_t GitIgnore::ignored_part(std::string_view path, bool is_directory) {
  const std::string_view directory = parent_of(path);
  if (!directory.empty() && directory != last_directory_) {
    last_answer_ = ignored_part(directory, true);
    last_directory_ = directory;
  }
  if (!directory.empty() && last_answer_ != 0) return last_answer_;
  return is_ignored(path, is_directory) ? path.size() : 0;
}

const std::vector<GitIgnore::Rule>& GitIgnore::rules_in(std::string_view directory) {
  if (const auto known = rules_.find(directory); known != rules_.end()) return known->second;
  constexpr size_t kMaxFileBytes = 1 << 20;
  const auto read = [this](const std::string& path) {
    return std::string(
        policy::without_byte_order_mark(tree_.read(path, kMaxFileBytes).value_or("")));
  };
  const std::string text = (directory.empty() ? read(".git/info/exclude") + "\n" : "") +
                           read(join(directory, ".gitignore"));
  std::vector<Rule>& rules = rules_[std::string(directory)];
  for (std::string_view line : split(text, '\n')) {
    if (line.ends_with('\r')) line.remove_suffix(1);
    while (line.ends_with(' ') && !line.ends_with("\\ ")) line.remove_suffix(1);
    if (line.empty() || line.starts_with('#')) continue;
    Rule rule{.negates = line.starts_with('!'), .directories_only = line.ends_with('/')};
    if (rule.negates) line.remove_prefix(1);
    if (rule.directories_only) line.remove_suffix(1);
    rule.anchored = line.find('/') != std::string_view::npos;
    // In git, "a/**" matches everything inside "a", but not "a" itself.
    rule.pattern = std::string(line) + (line.ends_with("/**") ? "/*" : "");
    rules.push_back(std::move(rule));
  }
  return rules;
}

// The nearest ignore file with a matching rule decides, and within it the last match wins.
bool GitIgnore::is_ignored(std::string_view path, bool is_directory) {
  for (std::string_view directory = parent_of(path);; directory = parent_of(directory)) {
    for (const Rule& rule : rules_in(directory) | std::views::reverse) {
      if (rule.directories_only && !is_directory) continue;
      const std::string_view subject =
          rule.anchored ? relative_to(path, directory) : base_name(path);
      if (has_wildcards(rule.pattern) || rule.anchored ? glob_matches(rule.pattern, subject)
                                                       : rule.pattern == subject) {
        return !rule.negates;
      }
    }
    if (directory.empty()) return false;
  }
}

}  // namespace cordon::workspace
