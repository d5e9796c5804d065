#include "workspace/git/ignore.h"

#include <ranges>

#include "policy/plain_text.h"
#include "base/glob.h"
#include "base/path.h"
#include "base/text.h"

namespace cordon {

size_t GitIgnore::ignored_part(std::string_view path, bool is_folder) {
  const std::string_view folder = parent_of(path);
  if (!folder.empty() && folder != last_folder_) {
    last_answer_ = ignored_part(folder, true);
    last_folder_ = folder;
  }
  if (!folder.empty() && last_answer_ != 0) return last_answer_;
  return is_ignored(path, is_folder) ? path.size() : 0;
}

const std::vector<GitIgnore::Rule>& GitIgnore::rules_in(std::string_view folder) {
  if (const auto known = rules_.find(folder); known != rules_.end()) return known->second;
  constexpr size_t kLargest = 1 << 20;
  const auto read = [this](const std::string& path) {
    return std::string(without_byte_order_mark(tree_.read(path, kLargest).value_or("")));
  };
  const std::string text =
      (folder.empty() ? read(".git/info/exclude") + "\n" : "") + read(join(folder, ".gitignore"));
  std::vector<Rule>& rules = rules_[std::string(folder)];
  for (std::string_view line : split(text, '\n')) {
    if (line.ends_with('\r')) line.remove_suffix(1);
    while (line.ends_with(' ') && !line.ends_with("\\ ")) line.remove_suffix(1);
    if (line.empty() || line.starts_with('#')) continue;
    Rule rule{.negates = line.starts_with('!'), .folders_only = line.ends_with('/')};
    if (rule.negates) line.remove_prefix(1);
    if (rule.folders_only) line.remove_suffix(1);
    rule.anchored = line.find('/') != std::string_view::npos;
    // In git, "a/**" matches everything inside "a", but not "a" itself.
    rule.pattern = std::string(line) + (line.ends_with("/**") ? "/*" : "");
    rules.push_back(std::move(rule));
  }
  return rules;
}

// The nearest ignore file with a matching rule decides, and within it the last match wins.
bool GitIgnore::is_ignored(std::string_view path, bool is_folder) {
  for (std::string_view folder = parent_of(path);; folder = parent_of(folder)) {
    for (const Rule& rule : rules_in(folder) | std::views::reverse) {
      if (rule.folders_only && !is_folder) continue;
      const std::string_view subject = rule.anchored ? relative_to(path, folder) : name_of(path);
      if (has_wildcards(rule.pattern) || rule.anchored ? glob_matches(rule.pattern, subject)
                                                       : rule.pattern == subject) {
        return !rule.negates;
      }
    }
    if (folder.empty()) return false;
  }
}

}  // namespace cordon
