#include "backend/engine/leftover.h"

#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "sys/files.h"
#include "base/path.h"
#include "sys/poller.h"
#include "sys/process.h"
#include "base/record.h"
#include "sys/signals.h"
#include "base/text.h"
#include "sys/transcript.h"

namespace cordon {
namespace {

using namespace std::chrono_literals;

// In the state folder.
constexpr const char* kRecords = "containers";

struct StoredRemoval {
  static constexpr uint8_t kVersion = 1;
  std::string name;
  std::vector<Words> commands;
  Words variables;
  static auto fields(auto& self) { return std::tie(self.name, self.commands, self.variables); }
};

Words environment_for(Words variables) {
  if (std::erase(variables, kCallersVariables) == 0) return variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const auto replaces_it = [&](const std::string& set) {
      return set.substr(0, set.find('=')) == text.substr(0, text.find('='));
    };
    if (std::ranges::none_of(variables, replaces_it)) variables.emplace_back(text);
  }
  std::erase_if(variables,
                [](const std::string& each) { return each.find('=') == std::string::npos; });
  return variables;
}

std::optional<std::string> attempt(const Removal& removal) {
  const Words variables = environment_for(removal.variables);
  ProgramResult result{};
  for (const Words& words : removal.commands) {
    const Fd output = make_transcript();
    Process remover = fork_process(0, [&] {
      silence_fd(STDIN_FILENO);
      for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) dup2(output.get(), fd);
      check(chdir("/"), "enter the root folder");
      reset_signals();
      alarm(150);  // bounds the command even if Cordon is killed meanwhile
      return execve(words.at(0).c_str(), c_strings(words).data(), c_strings(variables).data());
    });
    if (!wait_readable(remover.pidfd(), 2min)) return words.front() + " does not answer";
    result.status = remover.wait();
    result.output = end_of_transcript(output);
  }
  const std::string said = lower_case(result.output);
  const auto says = [&](std::string_view words) { return said.find(words) != std::string::npos; };
  const bool was_gone = says(removal.name) && (says("no such container") || says("not found"));
  if (result.status == 0 || was_gone) return std::nullopt;
  return last_words(result.output);
}

}  // namespace

std::optional<std::string> Removal::perform() const {
  const Clock::time_point deadline = Clock::now() + 30s;
  for (;; std::this_thread::sleep_for(50ms)) {
    std::optional<std::string> failure = attempt(*this);
    const bool is_busy = failure && (failure->ends_with("already in progress") ||
                                     failure->find("volume is in use") != std::string::npos);
    if (!is_busy || Clock::now() > deadline) return failure;
  }
}

std::string encode_removal(const Removal& removal) {
  return encode_record(StoredRemoval{removal.name, removal.commands, removal.variables});
}

Removal decode_removal(std::string_view bytes) {
  const auto stored = decode_record<StoredRemoval>(bytes, "its record");
  return {stored.name, stored.commands, stored.variables};
}

Leftover::Leftover(const std::string& state_folder, Removal removal)
    : removal_(std::move(removal)), path_(join(join(state_folder, kRecords), removal_.name)) {
  make_folder(kCurrentFolder, std::string(parent_of(path_)), S_IRWXU);
  record_ = open_file(kCurrentFolder, path_, O_WRONLY | O_CREAT | O_EXCL, 0600);
  check(flock(record_.get(), LOCK_EX), "lock {}", path_);
  write_all(record_, encode_removal(removal_), path_);
}

Leftover::~Leftover() {
  try {
    if (is_gone_ || !removal_.perform()) remove_file(kCurrentFolder, path_);
  } catch (const std::exception&) {
    return;
  }
}

Words variables_starting(std::string_view starts) {
  Words variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const auto begins_it = [&](std::string_view start) {
      return std::string_view(*entry).starts_with(start);
    };
    if (std::ranges::any_of(split(starts, ' '), begins_it)) variables.emplace_back(*entry);
  }
  return variables;
}

std::string last_words(std::string_view output) {
  constexpr size_t kMost = 400;
  std::vector<std::string_view> lines = split(output, '\n');
  std::erase_if(lines, [](std::string_view line) {
    return line.starts_with("Run '") || line.starts_with("See '");
  });
  return lines.empty() ? "nothing" : std::string(trim(lines.back()).substr(0, kMost));
}

Sweep sweep_containers(const std::string& state_folder, bool dry_run) {
  Sweep sweep;
  const Fd folder = try_open(kCurrentFolder, join(state_folder, kRecords), kOpenFolder);
  for (const FolderEntry& entry : folder ? list_folder(folder) : std::vector<FolderEntry>()) {
    const Fd record = try_open(folder, entry.name, O_RDONLY);
    // An empty record is still being written, or its container was never requested.
    if (!record || stat_of(record).st_size == 0 || flock(record.get(), LOCK_EX | LOCK_NB) < 0)
      continue;
    try {
      const Removal removal = decode_removal(read_all(record));
      if (const auto failure = dry_run ? std::nullopt : removal.perform()) throw Error(*failure);
    } catch (const Error& error) {
      sweep.failures.push_back(
          fmt::format("cannot remove the container {0}: {1}; once it is gone, delete {2}/{3}/{0}",
                      entry.name, error.what(), state_folder, kRecords));
      continue;
    }
    if (!dry_run) remove_file(folder, entry.name);
    ++sweep.removed;
  }
  return sweep;
}

}  // namespace cordon
