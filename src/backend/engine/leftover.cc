#include "backend/engine/leftover.h"

#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "base/path.h"
#include "base/record.h"
#include "base/text.h"
#include "sys/debug_log.h"
#include "sys/files.h"
#include "sys/poller.h"
#include "sys/process.h"
#include "sys/signals.h"
#include "sys/transcript.h"

namespace cordon::backend {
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
  return std::erase(variables, kCallersVariables) == 0
             ? variables
             : with_changes(current_environment(), variables);
}

std::optional<std::string> attempt(const Removal& removal) {
  const Argv variables = environment_for(removal.variables);
  ProgramResult result{};
  for (const Argv& argv : removal.commands) {
    const Fd output = make_transcript();
    Process remover;
    try {
      // The alarm bounds the command even if Cordon is killed meanwhile.
      remover = start_program({.argv = argv,
                               .environment = variables,
                               .output = output,
                               .errors = output,
                               .prepare = [] { alarm(150); }});
    } catch (const Error& error) {
      return error.what();
    }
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
  lock_exclusively(record_, path_);
  write_all(record_, encode_removal(removal_), path_);
}

Leftover::~Leftover() {
  try {
    if (const auto failure = is_gone_ ? std::nullopt : removal_.perform()) throw Error(*failure);
    remove_file(kCurrentDirectory, path_);
  } catch (const std::exception& error) {
    debug("cannot remove the container: {}", error.what());
  }
}

Argv variables_starting(std::string_view starts) {
  Argv variables = current_environment();
  std::erase_if(variables, [prefixes = split(starts, ' ')](const std::string& variable) {
    return std::ranges::none_of(prefixes,
                                [&](std::string_view each) { return variable.starts_with(each); });
  });
  return variables;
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

}  // namespace cordon::backend
