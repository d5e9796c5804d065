#include "policy/command_rules.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "base/glob.h"
#include "base/path.h"
#include "base/text.h"

namespace cordon::policy {
namespace {

using Words = std::vector<std::string>;

// Shell keywords and wrapper programs that can precede the real command.
constexpr auto kCommandPrefixes = std::to_array<std::string_view>(
    {"!", "{", "command", "do", "elif", "else", "env", "exec", "if", "nice", "nohup", "sudo",
     "then", "time", "timeout", "until", "while", "xargs"});
constexpr auto kShells = std::to_array<std::string_view>({"bash", "dash", "sh", "zsh", "eval"});
constexpr std::string_view kBreaks = " \t;&|()`\n";
constexpr int kMaxShellDepth = 4;
constexpr size_t kMaxCommandPrefixes = 24;

// Splits a shell line into simple commands at its operators, and strips quotes and comments.
class Splitter {
 public:
  explicit Splitter(bool enters_quotes) : enters_quotes_(enters_quotes) {}

  std::vector<Words> split(std::string_view line) {
    for (size_t at = 0; at < line.size(); ++at) {
      const char each = line[at];
      if (each == '\\' && quote_ != '\'' && at + 1 < line.size()) {
        if (line[++at] != '\n') word_ += line[at];
      } else if (each == '#' && quote_ == 0 && word_.empty()) {
        at = std::min(line.find('\n', at), line.size()) - 1;
      } else {
        take(each);
      }
    }
    end_word();
    return std::move(all_);
  }

 private:
  void take(char each) {
    const bool substitutes =
        enters_quotes_ && quote_ == '"' && (each == '`' || (each == '(' && word_.ends_with('$')));
    if (each == quote_ || (quote_ == 0 && (each == '"' || each == '\''))) {
      quote_ = quote_ == 0 ? each : '\0';
    } else if (substitutes || (quote_ == 0 && kBreaks.find(each) != std::string::npos)) {
      end_word();
      if (each != ' ' && each != '\t' && !all_.back().empty()) all_.emplace_back();
      if (!substitutes && !open_.empty() && each == open_.back().closer) {
        quote_ = open_.back().quote;
        open_.pop_back();
      } else if (each == '(' || each == '`') {
        open_.push_back({each == '(' ? ')' : each, std::exchange(quote_, 0)});
      }
    } else {
      word_ += each;
    }
  }

  void end_word() {
    if (!word_.empty()) all_.back().push_back(std::exchange(word_, {}));
  }

  struct Bracket {
    char closer;
    char quote;  // the quote that was open at the opening bracket, or 0
  };

  bool enters_quotes_;  // whether to split command substitutions inside double quotes
  std::vector<Words> all_ = {{}};
  std::string word_;
  char quote_ = 0;
  std::vector<Bracket> open_;
};

bool is_command_prefix(const std::string& word) {
  return std::ranges::count(kCommandPrefixes, base_name(word)) > 0 || word.starts_with('-') ||
         word.find('=') != std::string::npos || (word[0] >= '0' && word[0] <= '9');
}

bool matches(const std::string& pattern, const std::string& command) {
  return name_matches(pattern, command) || name_matches(pattern + " *", command);
}

// Adds each command in `line` as written, and again from each word that may be its program, with
// that word reduced to its basename.
void add_commands(std::string_view line, bool enters_quotes, int depth, Words& commands) {
  for (const Words& words : Splitter(enters_quotes).split(line)) {
    commands.push_back(join_strings(words, " "));
    for (size_t first = 0; first < std::min(words.size(), kMaxCommandPrefixes); ++first) {
      if (is_command_prefix(words[first])) continue;
      Words rest(words.begin() + static_cast<ptrdiff_t>(first), words.end());
      rest.front() = std::string(base_name(rest.front()));
      commands.push_back(join_strings(rest, " "));
      const bool is_shell = depth < kMaxShellDepth && std::ranges::count(kShells, rest.front()) > 0;
      for (size_t index = 1; is_shell && index < rest.size(); ++index)
        add_commands(rest[index], enters_quotes, depth + 1, commands);
      // A word after an option may be the option's value and not the program, so keep looking.
      if (is_shell || first == 0 || !words[first - 1].starts_with('-')) break;
    }
  }
}

}  // namespace

std::string parse_command_pattern(const std::string& text) {
  const std::vector<std::string_view> words = split(trim(text), ' ');
  if (words.empty()) fail("the pattern is empty; write a command's start, such as 'git push'");
  return join_strings({words.begin(), words.end()}, " ");
}

std::optional<std::string> match_command(const std::vector<std::string>& patterns,
                                         const std::string& line) {
  Words commands;
  if (patterns.empty()) return std::nullopt;
  // A quote character in a here-document does not start a string, but the splitter would think so
  // and miss the commands after it. So the line is split in several ways.
  for (const bool enters_quotes : {true, false}) add_commands(line, enters_quotes, 0, commands);
  if (line.find("<<") != std::string::npos) {
    for (const std::string_view part : split(line, '\n')) add_commands(part, true, 0, commands);
  }
  const auto found = std::ranges::find_if(patterns, [&](const std::string& pattern) {
    return std::ranges::any_of(commands, [&](const auto& each) { return matches(pattern, each); });
  });
  return found == patterns.end() ? std::nullopt : std::optional(*found);
}

}  // namespace cordon::policy
