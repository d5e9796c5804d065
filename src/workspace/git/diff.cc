#include "workspace/git/diff.h"

#include <sys/wait.h>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "sys/debug_log.h"
#include "sys/files.h"
#include "sys/signals.h"
#include "sys/subprocess.h"
#include "sys/tree.h"

namespace cordon::workspace {
namespace {

// Not PATH, which may lead into a workspace.
constexpr const char* kGitDirectories = "/usr/bin:/bin:/usr/local/bin:/run/current-system/sw/bin";

// Holds a/N and b/N for pair N, with one number on each line. It is in memory, so that a review
// works when the disk is full.
class DiffInput {
 public:
  DiffInput() {
    if (!make_directory(kCurrentDirectory, path_, 0700)) fail("{} exists already", path_);
  }
  DiffInput(const DiffInput&) = delete;
  DiffInput& operator=(const DiffInput&) = delete;
  ~DiffInput() {
    try {
      remove_tree(open_file(kCurrentDirectory, std::string(parent_of(path_)), kOpenDirectory),
                  std::string(base_name(path_)));
    } catch (const std::exception& error) {
      debug("{}", error.what());
    }
  }

  void write(const char* side, std::span<const SequencePair> pairs,
             std::vector<uint32_t> SequencePair::*sequence) const {
    make_directory(kCurrentDirectory, join(path_, side), 0700);
    const Fd directory = open_file(kCurrentDirectory, join(path_, side), kOpenDirectory);
    for (size_t index = 0; index < pairs.size(); ++index) {
      std::string text;
      for (const uint32_t number : pairs[index].*sequence)
        text.append(std::to_string(number)) += '\n';
      create_file(directory, std::to_string(index), text, 0600);
    }
  }

  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_ = "/dev/shm/cordon-diff-" + random_hex(8);
};

// Postpones the signals that would end Cordon, so that the temporary files are removed first.
class HeldSignals {
 public:
  HeldSignals() {
    const sigset_t held = signal_set({SIGHUP, SIGINT, SIGQUIT, SIGTERM});
    pthread_sigmask(SIG_BLOCK, &held, &previous_);
  }
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;
  ~HeldSignals() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

 private:
  sigset_t previous_{};
};

size_t number_in_output(std::string_view text) {
  const auto number = parse_number<size_t>(text);
  if (!number) fail("git diff printed \"{}\" in place of a number", printable(text));
  return *number;
}

// "-12,3", "+12" for one line, or "-12,0" for the gap after line 12.
IndexRange parse_range(std::string_view text) {
  const std::vector<std::string_view> numbers = split(text.substr(1), ',');
  const size_t count = numbers.size() > 1 ? number_in_output(numbers[1]) : 1;
  const size_t start = number_in_output(numbers.at(0)) - (count == 0 ? 0 : 1);
  return {start, start + count};
}

std::vector<Replacement> parse_replacements(std::string_view output) {
  constexpr std::string_view kNewFile = "+++ b/";
  std::vector<Replacement> replacements;
  size_t pair = 0;
  for (const std::string_view line : split(output, '\n')) {
    if (line.starts_with(kNewFile)) pair = number_in_output(line.substr(kNewFile.size()));
    if (!line.starts_with("@@ ")) continue;
    const std::vector<std::string_view> words = split(line, ' ');
    replacements.push_back({pair, parse_range(words.at(1)), parse_range(words.at(2))});
  }
  return replacements;
}

}  // namespace

std::optional<std::vector<Replacement>> git_diff(std::span<const SequencePair> pairs) {
  const std::optional<std::string> git = find_program("git", kGitDirectories);
  if (!git) {
    debug("git is not in {}", kGitDirectories);
    return std::nullopt;
  }
  const HeldSignals held;
  std::optional<DiffInput> input;
  try {
    input.emplace().write("a", pairs, &SequencePair::before);
    input->write("b", pairs, &SequencePair::after);
  } catch (const Error& error) {
    debug("cannot prepare git diff: {}", error.what());
    return std::nullopt;
  }
  // Without HOME and a repository, git reads no configuration and no attributes. It stays
  // attached, so that Ctrl-C ends it.
  const ProgramResult result = run_program(
      {.argv = {*git, "diff", "--no-index", "--no-prefix", "--no-renames", "--unified=0", "a", "b"},
       .environment = {"GIT_DIR=/dev/null", "GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1"},
       .directory = input->path(),
       .output = kCaptured,
       .errors = kCaptured,
       .stays_attached = true});
  if (!WIFEXITED(result.status) || WEXITSTATUS(result.status) > 1)
    fail("git diff {}: {}", describe_status(result.status), error_line(result.output));
  return parse_replacements(result.output);
}

}  // namespace cordon::workspace
