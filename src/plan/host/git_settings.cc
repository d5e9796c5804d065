#include "plan/host/git_settings.h"

#include <algorithm>
#include <optional>

#include "plan/host/caller.h"
#include "policy/plain_text.h"
#include "sys/files.h"
#include "base/glob.h"
#include "base/path.h"
#include "sys/process.h"
#include "base/text.h"

namespace cordon {
namespace {

void skip_line(std::string_view& text) {
  text.remove_prefix(std::min(text.find('\n'), text.size()));
}

std::string take_value(std::string_view& text) {
  std::string value;
  std::string blanks;
  bool quoted = false;
  while (!text.empty() && text.front() != '\n') {
    char letter = text.front();
    text.remove_prefix(1);
    if (!quoted && (letter == '#' || letter == ';')) {
      skip_line(text);
    } else if (!quoted && (letter == ' ' || letter == '\t' || letter == '\r')) {
      if (!value.empty()) blanks += ' ';
    } else if (letter == '"') {
      value += std::exchange(blanks, {});
      quoted = !quoted;
    } else {
      value += std::exchange(blanks, {});
      if (letter == '\\' && !text.empty()) {
        if (text.starts_with("\r\n")) text.remove_prefix(1);
        letter = text.front();
        text.remove_prefix(1);
        if (letter == '\n') continue;
        if (letter == 'n' || letter == 't') letter = letter == 'n' ? '\n' : '\t';
      }
      value += letter;
    }
  }
  return value;
}

bool take_header(std::string_view& text, GitConfigEntry& entry) {
  const size_t name_end = text.find_first_of("] \t\n");
  if (name_end == std::string_view::npos) return false;
  entry.section = lower_case(text.substr(1, name_end - 1));
  entry.subsection.clear();
  text.remove_prefix(name_end);
  if (!text.starts_with(']')) {
    const size_t open = text.find('"');
    const size_t close = text.find("\"]", open + 1);
    if (open == std::string_view::npos || close == std::string_view::npos) return false;
    entry.subsection = text.substr(open + 1, close - open - 1);
    text.remove_prefix(close + 1);
  }
  text.remove_prefix(1);
  return true;
}

class Reader {
 public:
  Reader(const std::string& home, const std::string& git_folder)
      : home_(home), git_folder_(git_folder) {}

  void read(const std::string& file, int depth = 0) {
    constexpr int kDeepestInclude = 10;
    if (depth > kDeepestInclude) return;
    const std::string_view folder = parent_of(file);
    for (const auto& entry : parse_git_config(try_read_file(kCurrentFolder, file).value_or(""))) {
      const std::string name = entry.section + "." + entry.key;
      if (name == "user.name") settings.name = entry.value;
      if (name == "user.email") settings.email = entry.value;
      if (name == "core.excludesfile") ignore_file = absolute_path(entry.value, home_, home_);
      if (name == "include.path" || (name == "includeif.path" && holds(entry.subsection, folder))) {
        read(absolute_path(entry.value, folder, home_), depth + 1);
      }
    }
  }

  GitSettings settings;
  std::string ignore_file;

 private:
  [[nodiscard]] bool holds(std::string_view condition, std::string_view folder) const {
    const bool any_case = condition.starts_with("gitdir/i:");
    if (!any_case && !condition.starts_with("gitdir:")) return false;
    std::string pattern(condition.substr(condition.find(':') + 1));
    if (pattern.ends_with('/')) pattern += "**";
    pattern = pattern.starts_with("./") ? join(folder, pattern.substr(2))
                                        : absolute_path(pattern, "/**", home_);
    return any_case ? glob_matches(lower_case(pattern), lower_case(git_folder_))
                    : glob_matches(pattern, git_folder_);
  }

  const std::string& home_;
  const std::string& git_folder_;
};

}  // namespace

std::vector<GitConfigEntry> parse_git_config(std::string_view text) {
  text = without_byte_order_mark(text);
  std::vector<GitConfigEntry> entries;
  GitConfigEntry entry;
  while (!(text = trim(text)).empty()) {
    if (text.starts_with('#') || text.starts_with(';')) {
      skip_line(text);
    } else if (text.starts_with('[')) {
      if (!take_header(text, entry)) break;
    } else {
      const std::string_view key = text.substr(0, text.find_first_of("=\n"));
      text.remove_prefix(key.size());
      entry.key = lower_case(trim(key));
      entry.value = "true";
      if (text.starts_with('=')) entry.value = take_value(text = text.substr(1));
      entries.push_back(entry);
    }
  }
  return entries;
}

GitSettings read_git_settings(const std::string& home, const std::string& git_folder) {
  const std::string configuration = settings_home(home);
  Reader reader(home, git_folder);
  reader.ignore_file = join(configuration, "git/ignore");
  if (const std::string chosen = environment_value("GIT_CONFIG_GLOBAL"); !chosen.empty()) {
    reader.read(chosen);
  } else {
    reader.read(join(configuration, "git/config"));
    reader.read(join(home, ".gitconfig"));
  }
  reader.settings.ignored = try_read_file(kCurrentFolder, reader.ignore_file).value_or("");
  return reader.settings;
}

std::string quote_git_value(std::string_view text) {
  std::string quoted = "\"";
  for (const char letter : text) {
    if (letter == '"' || letter == '\\' || letter == '\n') quoted += '\\';
    quoted += letter == '\n' ? 'n' : letter;
  }
  return quoted + '"';
}

}  // namespace cordon
