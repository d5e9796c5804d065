// What a run with a shared terminal leaves for those who attach to it, or come too late.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>

#include "protocol/outcome.h"
#include "sys/fd.h"

namespace cordon::state {

struct RunEnding {
  static constexpr uint8_t kVersion = 1;
  protocol::Outcome outcome;
  std::string screen;    // the last output: lines of text with colours, for a terminal
  std::string messages;  // Cordon's own, such as the summary of the changes
  // Lists the outcome's fields, so that a change to a message cannot change the format.
  static auto fields(auto& self) {
    return std::tie(self.outcome.reason, self.outcome.exit_code, self.outcome.message, self.screen,
                    self.messages);
  }
};

// In these functions, `directory` is the sandbox's.

// Empty unless the sandbox's last run had a shared terminal, and has ended.
std::optional<RunEnding> read_run_ending(FdRef directory);

// The record is an empty, locked file during the run. A reader that has opened it can wait for it,
// even if the sandbox is removed at the end.
Fd begin_run_ending(FdRef directory);
void finish_run_ending(FdRef file, const RunEnding& run);
// Empty unless the current or last run has a shared terminal.
Fd open_run_ending(FdRef directory);
// Returns nullopt if the supervisor died.
std::optional<RunEnding> await_run_ending(FdRef file);
void forget_run_ending(FdRef directory);

}  // namespace cordon::state
