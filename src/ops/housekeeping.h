// Operations on the whole state directory: listing sandboxes, undoing applies and garbage
// collection.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "ops/sandbox.h"

namespace cordon {

inline constexpr std::chrono::hours kKeptFor(30 * 24);

struct LiveInfo {
  bool is_detached = false;
  reply::Status status;
  double cpu_percent = 0;  // of one processor
};

struct SandboxInfo {
  std::string name;
  std::string workspace;
  bool is_default = false;
  bool is_running = false;
  Status status;
  bool is_flushed = true;
  std::vector<std::string> checkpoints;
  std::optional<uint64_t> changes;  // missing if they cannot be counted
  std::optional<LiveInfo> live;     // also missing if the supervisor does not answer
};
inline std::string_view state_of(const SandboxInfo& info) {
  if (info.is_running) return "running";
  return info.status.suspect ? "suspect" : "stopped";
}

// First recovers the sandboxes that a crash or a reboot interrupted, so that the counts are right.
std::vector<SandboxInfo> list_sandboxes(const Notify& notify,
                                        const std::optional<std::string>& only = std::nullopt);

// If the sandbox's changes cannot be listed, as when its workspace is gone, reports that and leaves
// the sandbox marked as unsettled.
void settle_if_possible(SandboxDirectory& directory, const Notify& notify);

struct SandboxRequest {
  SandboxName sandbox;
  WaitingRequest request;
};
// Returns the pending approval requests of all sandboxes, oldest first.
std::vector<SandboxRequest> list_requests(const Notify& notify);

std::vector<std::string> running_sandboxes();

struct FoundLog {
  SandboxName name;
  Fd directory;
  std::optional<SandboxDirectory> sandbox;  // missing if the sandbox has been removed
};
// With `last`, opens the most recently written log of any sandbox. Throws if there is no log.
FoundLog open_log(const SandboxAddress& address, bool last, const Notify& notify);
// Deletes the retained log of a sandbox that has been removed.
void forget_log_of(const SandboxName& name);

// Throws if the shared home does not exist, or if a running sandbox uses it.
void remove_shared_home(const SandboxName& name);

struct UndoResult {
  bool found = false;  // whether there was an apply to undo
  std::string sandbox;
  std::string kept_in;              // the directory that holds what the undo removed
  std::vector<std::string> edited;  // paths edited since; if any, nothing was written
};
// Undoes the last apply of the named sandbox or, without a name, the last apply into the workspace.
UndoResult undo_last_apply(const SandboxAddress& address, bool force, const Progress& progress,
                           const Notify& notify);

struct CollectRequest {
  std::chrono::milliseconds older_than = kKeptFor;
  bool unapplied_too = false;
  bool dry_run = false;
};
struct Collected {
  size_t containers = 0;  // and Pods
  size_t machines = 0;
  std::vector<std::string> sandboxes;
  std::vector<std::string> kept;  // old enough, but they hold changes or checkpoints
  size_t undo_records = 0;
  size_t logs = 0;  // of sandboxes that were removed automatically
};
Collected collect_garbage(const CollectRequest& request, const Notify& notify);

// Returns how many records were old enough.
size_t forget_old_transactions(Ledger& ledger, std::chrono::milliseconds older_than, bool dry_run);

}  // namespace cordon
