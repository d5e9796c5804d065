// Locates audit logs. A log lives in its sandbox's directory, and is retained for a while after the
// sandbox is removed automatically.
#pragma once

#include <optional>
#include <string>

#include "audit/log.h"
#include "state/sandbox_directory.h"
#include "workspace/ledger.h"

namespace cordon::state {

// In the state directory: for each server, a directory of links to its ended sandboxes' logs.
inline constexpr const char* kEndedLogs = "ended";

// Creates the log directory if it does not exist.
Fd open_log_directory(const SandboxDirectory& directory);

// These record something that has already happened, so a failure is only a warning.
void note_in_log(FdRef log_directory, const audit::LogEntry& entry,
                 const workspace::Notify& notify);
void note_in_log(const SandboxDirectory& directory, const audit::LogEntry& entry,
                 const workspace::Notify& notify);
// Writes the "end" entry for a run whose supervisor died. The caller must hold the sandbox's lock.
void note_lost_run(const SandboxDirectory& directory, const workspace::Notify& notify);

// Removes the sandbox but retains its log. The caller must hold the sandbox's lock.
void retire(SandboxDirectory& directory);

struct LastRun {
  std::optional<audit::LogEntry> start;
  std::optional<audit::LogEntry> end;
  std::optional<audit::LogHead> head;
};
// Ignores runs that were started only for `cordon cp`.
LastRun read_last_run(const SandboxDirectory& directory);

// Returns an empty Fd if there is no log.
Fd find_log(const StateDirectory& state, const policy::SandboxName& name);
// The sandbox whose log was written most recently.
std::optional<policy::SandboxName> last_logged(const StateDirectory& state);

// These delete retained logs of removed sandboxes, and return how many they deleted.
size_t forget_log(const StateDirectory& state, const policy::SandboxName& name);
size_t forget_logs_before(const StateDirectory& state, int64_t time, bool dry_run);

}  // namespace cordon::state
