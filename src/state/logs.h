// Where audit logs are kept: in a sandbox's folder, and for a while after a sandbox has gone by
// itself.
#pragma once

#include <optional>
#include <string>

#include "audit/log.h"
#include "state/sandbox_folder.h"
#include "workspace/ledger.h"

namespace cordon {

// Makes it if it is not there.
Fd open_log_folder(const SandboxFolder& folder);

// For what has happened already, so a failure is only a warning.
void note_in_log(FdRef log_folder, const LogEntry& entry, const Notify& notify);
void note_in_log(const SandboxFolder& folder, const LogEntry& entry, const Notify& notify);
// Ends the record of a run whose supervisor could not. Needs a claim.
void note_lost_run(const SandboxFolder& folder, const Notify& notify);

// Removes the sandbox, and keeps its log. Needs a claim.
void retire(SandboxFolder& folder);

struct LastRun {
  std::optional<LogEntry> start;
  std::optional<LogEntry> end;
  std::optional<LogHead> head;
};
// A start for `cordon cp` does not count.
LastRun read_last_run(const SandboxFolder& folder);

// Empty if there is none.
Fd find_log(const StateFolder& state, const SandboxName& name);
// Whose log was written last.
std::optional<SandboxName> last_logged(const StateFolder& state);

// These are about the logs of sandboxes that have gone, and return how many they removed.
size_t forget_log(const StateFolder& state, const SandboxName& name);
size_t forget_logs_before(const StateFolder& state, int64_t time, bool dry_run);

}  // namespace cordon
