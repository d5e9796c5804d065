// How a run ended. There is one cause, and the first one wins.
#pragma once

#include <array>
#include <csignal>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "protocol/messages.h"

namespace cordon::protocol {

inline constexpr int kExitNegative = 1;
inline constexpr int kExitTimeout = 124;
inline constexpr int kExitError = 125;
inline constexpr int kExitNotExecutable = 126;
inline constexpr int kExitNotFound = 127;
inline constexpr int kExitSignalBase = 128;
inline constexpr int kExitKilled = kExitSignalBase + SIGKILL;

// The signal from a terminal key, such as Ctrl-C, that killed the command. A calling shell
// continues its script unless Cordon dies of the same signal.
struct Interrupt {
  int signal = 0;
  // The terminal was in raw mode, so the rest of the caller's process group did not get the signal.
  bool group_missed_signal = false;
};

enum class TerminationReason : uint8_t { exited, signaled, timeout, memory, disk, error };
constexpr TerminationReason last_value(TerminationReason /*any*/) {
  return TerminationReason::error;
}

struct Outcome {
  TerminationReason reason = TerminationReason::error;
  int exit_code = kExitError;
  std::string message;  // for the user; empty if the exit code says it all
  Interrupt interrupt;
  std::vector<std::string> hints;  // failures in its output that the sandbox has caused
  static auto fields(auto& self) { return std::tie(self.reason, self.exit_code, self.message); }
};

// The outcome of a run that was stopped from outside. Any reason but a limit counts as an error, so
// a remote machine cannot use this to claim an exit status.
inline Outcome stopped_by(TerminationReason reason, std::string message) {
  switch (reason) {
    case TerminationReason::timeout: return {reason, kExitTimeout, std::move(message)};
    case TerminationReason::memory:
    case TerminationReason::disk: return {reason, kExitKilled, std::move(message)};
    default: return {.message = std::move(message)};
  }
}

inline std::string_view name_of(TerminationReason reason) {
  return std::array{"exited", "signaled", "timeout", "memory", "disk", "error"}.at(
      static_cast<size_t>(reason));
}

inline Outcome outcome_of(const message::Exited& exited) {
  Outcome outcome{TerminationReason::exited, exited.code, exited.out_of_memory};
  if (exited.signal != 0) {
    outcome.reason = TerminationReason::signaled;
    outcome.exit_code = kExitSignalBase + (exited.signal & 0x7f);
  }
  if (outcome.exit_code == kExitKilled && !outcome.message.empty())
    outcome.reason = TerminationReason::memory;
  return outcome;
}

inline Outcome outcome_of(const message::SpawnFailed& failure, std::string_view program) {
  if (!failure.in_exec) return {.message = failure.text};
  if (failure.error == ENOENT) {
    return {TerminationReason::error, kExitNotFound,
            fmt::format(
                "{}: not found in the sandbox; if the host has it, show its directory with --ro",
                program)};
  }
  return {
      TerminationReason::error, kExitNotExecutable,
      fmt::format("cannot run {}: {}", program, describe_errno(static_cast<int>(failure.error)))};
}

struct Usage {
  double wall_seconds = 0;
  // Unknown if the guest was killed before it could report.
  std::optional<double> cpu_seconds;
  std::optional<uint64_t> largest_process_bytes;
};

}  // namespace cordon::protocol
