#include "backend/engine/leftover.h"

#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "base/path.h"
#include "base/record.h"
#include "base/text.h"
#include "sys/files.h"
#include "sys/poller.h"
#include "sys/process.h"
#include "sys/signals.h"
#include "sys/transcript.h"

namespace cordon {
namespace {

using namespace std::chrono_literals;

// In the state directory.
constexpr const char* kRecords = "containers";

struct StoredRemoval {
  static constexpr uint8_t kVersion = 1;
  std::string name;
  std::vector<Argv> commands;
  Argv variables;
  static auto fields(auto& self) { return std::tie(self.name, self.commands, self.variables); }
};

Argv environment_for(Argv variables) {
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
  const Argv variables = environment_for(removal.variables);
  ProgramResult result{};
  for (const Argv& argv : removal.commands) {
    const Fd output = make_transcript();
    Process remover = fork_process(0, [&] {
      silence_fd(STDIN_FILENO);
      for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) dup2(output.get(), fd);
      check(chdir("/"), "enter the root directory");
      reset_signals();
      alarm(150);  // bounds the command even if Cordon is killed meanwhile
      return execve(argv.at(0).c_str(), c_strings(argv).data(), c_strings(variables).data());
    });
    if (!wait_readable(remover.pidfd(), 2min)) return argv.front() + " does not answer";
    result.status = remover.wait();
    result.output = end_of_transcript(output);
  }
  const std::string lowered = lower_case(result.output);
  const auto mentions = [&](std::string_view text) {
    return lowered.find(text) != std::string::npos;
  };
  const bool was_gone =
      mentions(removal.name) && (mentions("no such container") || mentions("not found"));
  if (result.status == 0 || was_gone) return std::nullopt;
  return error_line(result.output);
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

Leftover::Leftover(const std::string& state_directory, Removal removal)
    : removal_(std::move(removal)), path_(join(join(state_directory, kRecords), removal_.name)) {
  make_directory(kCurrentDirectory, std::string(parent_of(path_)), S_IRWXU);
  record_ = open_file(kCurrentDirectory, path_, O_WRONLY | O_CREAT | O_EXCL, 0600);
  check(flock(record_.get(), LOCK_EX), "lock {}", path_);
  write_all(record_, encode_removal(removal_), path_);
}

Leftover::~Leftover() {
  try {
    if (is_gone_ || !removal_.perform()) remove_file(kCurrentDirectory, path_);
  } catch (const std::exception&) {
    return;
  }
}

Argv variables_starting(std::string_view starts) {
  Argv variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const auto begins_it = [&](std::string_view start) {
      return std::string_view(*entry).starts_with(start);
    };
    if (std::ranges::any_of(split(starts, ' '), begins_it)) variables.emplace_back(*entry);
  }
  return variables;
}

std::string error_line(std::string_view output) {
  constexpr size_t kMaxLength = 400;
  std::vector<std::string_view> lines = split(output, '\n');
  std::erase_if(lines, [](std::string_view line) {
    return line.starts_with("Run '") || line.starts_with("See '");
  });
  return lines.empty() ? "nothing" : std::string(trim(lines.back()).substr(0, kMaxLength));
}

ContainerSweepResult sweep_containers(const std::string& state_directory, bool dry_run) {
  ContainerSweepResult sweep;
  const Fd directory = try_open(kCurrentDirectory, join(state_directory, kRecords), kOpenDirectory);
  for (const DirectoryEntry& entry :
       directory ? list_directory(directory) : std::vector<DirectoryEntry>()) {
    const Fd record = try_open(directory, entry.name, O_RDONLY);
    // An empty record is still being written, or its container was never requested.
    if (!record || stat_of(record).st_size == 0 || flock(record.get(), LOCK_EX | LOCK_NB) < 0)
      continue;
    try {
      const Removal removal = decode_removal(read_all(record));
      if (const auto failure = dry_run ? std::nullopt : removal.perform()) throw Error(*failure);
    } catch (const Error& error) {
      sweep.failures.push_back(
          fmt::format("cannot remove the container {0}: {1}; once it is gone, delete {2}/{3}/{0}",
                      entry.name, error.what(), state_directory, kRecords));
      continue;
    }
    if (!dry_run) remove_file(directory, entry.name);
    ++sweep.removed;
  }
  return sweep;
}

}  // namespace cordon
