// `cordon history`: a sandbox's turns, each with its files, commands and network decisions.
// Sandbox has what acts on a turn: `changes_of`, `changes_since`, `rollback` and `fork`.
//
// All texts here come from inside the sandbox, and may hold any bytes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "audit/entry.h"
#include "ops/sandbox.h"

namespace cordon::ops {

struct TurnFile {
  std::string path;
  char status = 'M';  // 'A', 'M' or 'D'
};

struct TurnCommand {
  std::string line;
  int64_t time = 0;
  uint64_t count = 1;
  bool is_reported = false;  // by the agent's hook; otherwise Cordon itself started it
};

struct TurnInfo {
  TurnNumber number;
  std::string prompt;  // empty if no hook reported one
  int64_t started = 0;
  int64_t ended = 0;  // 0 while the turn goes on
  // False once the turn has been thinned. It then has no diff, and cannot be rolled back.
  bool has_checkpoint = false;
  std::vector<TurnFile> files;  // the first 1,000 of `file_count`
  uint64_t file_count = 0;
  bool has_git_changes = false;  // it moved a branch or another ref
  uint64_t lines_added = 0;      // both are counted when the turn ends
  uint64_t lines_removed = 0;
  // These two lists have at most 1,000 items each.
  std::vector<TurnCommand> commands;
  // The log's entries for what was allowed and denied: network, git, file, refusal, answer and
  // limit. Equal ones are merged, and have a "count". See audit::is_denial.
  std::vector<audit::LogEntry> decisions;
};

// Oldest first. Takes no lock, and reads none of the sandbox's own files.
std::vector<TurnInfo> list_turns(const Sandbox& sandbox);

}  // namespace cordon::ops
