// What a run with a shared terminal leaves for those who attach to it, or come too late.
#pragma once

#include <optional>
#include <string>

#include "protocol/outcome.h"
#include "sys/fd.h"

namespace cordon::state {

struct LastRun {
  protocol::Outcome outcome;
  std::string screen;    // the last output: lines of text with colours, for a terminal
  std::string messages;  // Cordon's own, such as the summary of the changes
};

// Empty unless the sandbox's last run had a shared terminal, and has ended. `directory` is the
// sandbox's.
std::optional<LastRun> read_last_run(FdRef directory);

}  // namespace cordon::state
