#include "plan/host/git_settings.h"

#include <algorithm>
#include <optional>

#include "base/glob.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/host/caller.h"
#include "plan/host/facts.h"
#include "policy/plain_text.h"
#include "sys/files.h"
#include "sys/process.h"

namespace cordon::plan {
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
  Reader(const std::string& home, const std::string& git_directory)
      : home_(home), git_directory_(git_directory) {}

  void read(const std::string& file, int depth = 0) {
    constexpr int kMaxIncludeDepth = 10;
    if (depth > kMaxIncludeDepth) return;
    const std::string_view directory = parent_of(file);
    for (const auto& entry :
         parse_git_config(try_read_file(kCurrentDirectory, file).value_or(""))) {
      const std::string name = entry.section + "." + entry.key;
      if (name == "user.name") settings.name = entry.value;
      if (name == "user.email") settings.email = entry.value;
      if (name == "core.excludesfile") ignore_file = absolute_path(entry.value, home_, home_);
      if (name == "include.path" ||
          (name == "includeif.path" && condition_matches(entry.subsection, directory))) {
        read(absolute_path(entry.value, directory, home_), depth + 1);
      }
    }
  }

  GitSettings settings;
  std::string ignore_file;

 private:
  [[nodiscard]] bool condition_matches(std::string_view condition,
                                       std::string_view directory) const {
    const bool any_case = condition.starts_with("gitdir/i:");
    if (!any_case && !condition.starts_with("gitdir:")) return false;
    std::string pattern(condition.substr(condition.find(':') + 1));
    if (pattern.ends_with('/')) pattern += "**";
    pattern = pattern.starts_with("./") ? join(directory, pattern.substr(2))
                                        : absolute_path(pattern, "/**", home_);
    return any_case ? glob_matches(lower_case(pattern), lower_case(git_directory_))
                    : glob_matches(pattern, git_directory_);
  }

  const std::string& home_;
  const std::string& git_directory_;
};

}  // namespace

std::vector<GitConfigEntry> parse_git_config(std::string_view text) {
  text = policy::without_byte_order_mark(text);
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

GitSettings read_git_settings(const std::string& home, const std::string& git_directory) {
  const std::string configuration = settings_home(home);
  Reader reader(home, git_directory);
  reader.ignore_file = join(configuration, "git/ignore");
  if (const std::string chosen = environment_value("GIT_CONFIG_GLOBAL"); !chosen.empty()) {
    reader.read(chosen);
  } else {
    reader.read(join(configuration, "git/config"));
    reader.read(join(home, ".gitconfig"));
  }
  reader.settings.ignored = try_read_file(kCurrentDirectory, reader.ignore_file).value_or("");
  return reader.settings;
}

GitSettings gather_git_settings(const policy::Policy& /*policy*/, const Facts& facts) {
  return read_git_settings(facts.place.caller.home.path,
                           facts.repository ? facts.repository->directory.path
                                            : join(facts.place.workspace.path, ".git"));
}

std::string quote_git_value(std::string_view text) {
  std::string quoted = "\"";
  for (const char letter : text) {
    if (letter == '"' || letter == '\\' || letter == '\n') quoted += '\\';
    quoted += letter == '\n' ? 'n' : letter;
  }
  return quoted + '"';
}

}  // namespace cordon::plan
