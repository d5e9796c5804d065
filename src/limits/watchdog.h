// Ends a run that exceeds a limit, fills a disk, or loses the mount that covers a hidden file. The
// checks run in separate processes, so that the limits hold while the supervisor is suspended or
// blocked on a terminal, and so that a slow disk scan delays no other check.
#pragma once

#include <optional>
#include <vector>

#include "confine/private_layers.h"
#include "confine/started_guest.h"
#include "limits/cgroups.h"
#include "limits/free_space.h"
#include "protocol/outcome.h"
#include "sys/poller.h"
#include "sys/process.h"

namespace cordon::limits {

inline constexpr std::chrono::seconds kVmShutdownTimeout(5);

// The message for a process that the memory limit has killed, while its sandbox goes on.
std::string describe_memory_kill(const plan::Plan& plan);

class Watchdog {
 public:
  // Starts only the processes that the plan needs. With `defers_limits`, the caller must call
  // `start_limits` before any command, and the limits count from then.
  Watchdog(const plan::Plan& plan, const confine::StartedGuest& guest,
           const OomMonitor& oom_monitor, bool defers_limits = false);
  void start_limits();

  // Returns once the watchers have their initial measurements. No command may start before that.
  // If a watcher has failed, it kills the guest and throws.
  void await_watchers();

  // Kills the sandbox if a watcher process dies first. Starts the free-space watcher when it is
  // due, and refreshes the copy-on-write mounts.
  void watch(Poller& poller);

  // How many processes the memory limit has killed. A kill counts before its
  // victim has exited. Only for a sandbox that outlives that limit. Always 0 for a VM.
  uint64_t memory_kills();

  // The limit that was exceeded, or the failure that the backend's monitor reports. Does not block.
  std::optional<protocol::Outcome> termination_reason();
  // Becomes readable when a watcher reports a termination reason. Empty for a remote sandbox.
  [[nodiscard]] FdRef report_fd() const { return reports_.read; }
  // Whether a watcher's termination reason has been read.
  [[nodiscard]] bool has_report() const { return !received_.empty(); }
  // Call once the guest has ended. Waits for the watchers, and returns the first termination
  // reason.
  std::optional<protocol::Outcome> final_reason();

 private:
  class Watcher;
  enum class Role : uint8_t { disk, free_space, covers, other_limits };

  void start(Role role);
  void on_free_space_timer();

  const plan::Plan& plan_;
  const confine::StartedGuest& started_;
  const OomMonitor& oom_monitor_;
  const Process& guest_;
  confine::Monitor* monitor_;  // may be null
  confine::LayerRefresh layers_;
  Pipe reports_;
  Fd memory_kills_;  // an eventfd, on which a watcher counts the processes that it kills
  uint64_t taken_kills_ = 0;
  std::string received_;
  std::vector<Process> watchers_;
  std::vector<Fd> starting_;  // a pipe for each watcher that has not yet reported that it is ready
  bool has_lost_watcher_ = false;
  std::optional<FreeSpace> free_space_;  // set until a watcher process takes it over
  Fd timer_;
  bool is_timer_set_ = false;
};

}  // namespace cordon::limits
