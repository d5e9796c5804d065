// Locates audit logs. A log lives in its sandbox's directory, and is retained for a while after the
// sandbox is removed automatically.
#pragma once

#include <optional>
#include <string>

#include "audit/log.h"
#include "state/sandbox_folder.h"
#include "workspace/ledger.h"

namespace cordon {

// Creates the log directory if it does not exist.
Fd open_log_folder(const SandboxFolder& folder);

// These record something that has already happened, so a failure is only a warning.
void note_in_log(FdRef log_folder, const LogEntry& entry, const Notify& notify);
void note_in_log(const SandboxFolder& folder, const LogEntry& entry, const Notify& notify);
// Writes the "end" entry for a run whose supervisor died. The caller must hold the sandbox's lock.
void note_lost_run(const SandboxFolder& folder, const Notify& notify);

// Removes the sandbox but retains its log. The caller must hold the sandbox's lock.
void retire(SandboxFolder& folder);

struct LastRun {
  std::optional<LogEntry> start;
  std::optional<LogEntry> end;
  std::optional<LogHead> head;
};
// Ignores runs that were started only for `cordon cp`.
LastRun read_last_run(const SandboxFolder& folder);

// Returns an empty Fd if there is no log.
Fd find_log(const StateFolder& state, const SandboxName& name);
// The sandbox whose log was written most recently.
std::optional<SandboxName> last_logged(const StateFolder& state);

// These delete retained logs of removed sandboxes, and return how many they deleted.
size_t forget_log(const StateFolder& state, const SandboxName& name);
size_t forget_logs_before(const StateFolder& state, int64_t time, bool dry_run);

}  // namespace cordon
