// `cordon log`: finds a sandbox's audit log, which may outlive the sandbox.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "ops/sandbox.h"

namespace cordon::ops {

struct FoundLog {
  policy::SandboxName name;
  Fd directory;
  std::optional<state::SandboxDirectory> sandbox;  // missing if the sandbox has been removed
};

// With `last`, opens the most recently written log of any sandbox. Throws if there is no log.
FoundLog open_log(const SandboxAddress& address, bool last, const workspace::Notify& notify);

// The entries with the numbers from `first` to `last`, counted from 1.
struct LogSpan {
  uint64_t first = 1;
  uint64_t last = UINT64_MAX;
};
// For each turn, the entries from its start to the next turn's, within its own run.
std::vector<LogSpan> find_turn_spans(FdRef log, const std::vector<state::Turn>& turns);
// Throws if the sandbox has no such turn.
LogSpan find_turn_span(const FoundLog& log, TurnNumber turn);

// An entry must meet every condition that is set.
struct LogFilter {
  std::set<std::string> events;
  bool only_denials = false;
  int64_t since = 0;
  std::string text;  // in any of its values, in lower case
  std::optional<LogSpan> span;

  [[nodiscard]] bool is_empty() const {
    return events.empty() && !only_denials && since == 0 && text.empty() && !span;
  }
  // `number` is the entry's line in the log.
  [[nodiscard]] bool takes(const audit::LogEntry& entry, uint64_t number) const;
};

// Deletes the retained log of a sandbox that has been removed.
void forget_log_of(const policy::SandboxName& name);

}  // namespace cordon::ops
