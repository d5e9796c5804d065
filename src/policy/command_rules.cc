#include "policy/command_rules.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <utility>

#include "sys/error.h"
#include "sys/path.h"
#include "sys/text.h"

namespace cordon {
namespace {

using Words = std::vector<std::string>;

// What comes before a command without being it.
constexpr auto kLeadIns = std::to_array<std::string_view>(
    {"!", "{", "command", "do", "elif", "else", "env", "exec", "if", "nice", "nohup", "sudo",
     "then", "time", "timeout", "until", "while", "xargs"});
constexpr auto kShells = std::to_array<std::string_view>({"bash", "dash", "sh", "zsh", "eval"});
constexpr int kDeepestShell = 4;

// Splits at a shell's operators, and takes the quotes away.
class Splitter {
 public:
  std::vector<Words> split(std::string_view line) {
    char quote = 0;
    for (size_t at = 0; at < line.size(); ++at) {
      const char each = line[at];
      if (each == '\\' && quote != '\'' && at + 1 < line.size()) {
        if (line[++at] != '\n') word_ += line[at];
      } else if (each == quote || (quote == 0 && (each == '"' || each == '\''))) {
        quote = quote == 0 ? each : '\0';
      } else if (quote == 0 && std::string_view(" \t;&|()`\n").find(each) != std::string::npos) {
        end_word();
        if (each != ' ' && each != '\t' && !all_.back().empty()) all_.emplace_back();
      } else {
        word_ += each;
      }
    }
    end_word();
    return std::move(all_);
  }

 private:
  void end_word() {
    if (!word_.empty()) all_.back().push_back(std::exchange(word_, {}));
  }

  std::vector<Words> all_ = {{}};
  std::string word_;
};

bool is_lead_in(const std::string& word) {
  return std::ranges::count(kLeadIns, name_of(word)) > 0 || word.starts_with('-') ||
         word.find('=') != std::string::npos || (word[0] >= '0' && word[0] <= '9');
}

bool matches(const std::string& pattern, const std::string& command) {
  return fnmatch(pattern.c_str(), command.c_str(), 0) == 0 ||
         fnmatch((pattern + " *").c_str(), command.c_str(), 0) == 0;
}

// Each command as it is written, and again from its program's bare name on.
void add_commands(std::string_view line, int depth, Words& commands) {
  for (Words& words : Splitter().split(line)) {
    commands.push_back(join_words(words, " "));
    words.erase(words.begin(), std::ranges::find_if_not(words, is_lead_in));
    if (words.empty()) continue;
    words.front() = std::string(name_of(words.front()));
    commands.push_back(join_words(words, " "));
    if (depth == kDeepestShell || std::ranges::count(kShells, words.front()) == 0) continue;
    for (size_t index = 1; index < words.size(); ++index)
      add_commands(words[index], depth + 1, commands);
  }
}

}  // namespace

std::string parse_command_pattern(const std::string& text) {
  const std::vector<std::string_view> words = split(trim(text), ' ');
  if (words.empty()) fail("the pattern is empty; write a command's start, such as 'git push'");
  return join_words({words.begin(), words.end()}, " ");
}

std::optional<std::string> match_command(const std::vector<std::string>& patterns,
                                         const std::string& line) {
  Words commands;
  if (!patterns.empty()) add_commands(line, 0, commands);
  const auto found = std::ranges::find_if(patterns, [&](const std::string& pattern) {
    return std::ranges::any_of(commands, [&](const auto& each) { return matches(pattern, each); });
  });
  return found == patterns.end() ? std::nullopt : std::optional(*found);
}

}  // namespace cordon
