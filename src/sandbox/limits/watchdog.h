// Ends a run that passes a limit. It works in processes of its own, so that the limits hold while
// the supervisor is suspended or waits on a terminal, and a long walk of the disk delays no other
// check.
#pragma once

#include <optional>
#include <vector>

#include "channel/outcome.h"
#include "confine/backend.h"
#include "sandbox/limits/cgroups.h"
#include "sys/poller.h"
#include "sys/process.h"

namespace cordon {

inline constexpr std::chrono::seconds kMachineEnding(5);

class Watchdog {
 public:
  // Starts nothing unless a limit needs it. Returns once the measures at the start are taken.
  Watchdog(const Plan& plan, const StartedGuest& guest, const MemoryAlarm& alarm);

  // Ends the sandbox if a watcher dies before it.
  void watch(Poller& poller);

  // The limit that has been passed, or the mishap of a machine. It does not wait.
  std::optional<Outcome> ruling();
  // Becomes readable with the first ruling. Empty if no limit needs a watcher.
  [[nodiscard]] FdRef verdicts() const { return verdicts_.read; }
  // Whether `watch` has seen a limit passed.
  [[nodiscard]] bool has_ruled() const { return !said_.empty(); }
  // Once the guest has ended: the first limit that was passed, if any.
  std::optional<Outcome> verdict();

 private:
  const Process& guest_;
  Attendant* attendant_;  // may be null
  Pipe verdicts_;
  std::string said_;
  std::vector<Process> watchers_;
  bool lost_ = false;
};

}  // namespace cordon
