// Ends a run that passes a limit, fills a disk, or loses the cover of a hidden file. It works in
// processes of its own, so that the limits hold while the supervisor is suspended or waits on a
// terminal, and a long walk of the disk delays no other check.
#pragma once

#include <optional>
#include <vector>

#include "protocol/outcome.h"
#include "backend/backend.h"
#include "limits/cgroups.h"
#include "limits/free_space.h"
#include "sys/poller.h"
#include "sys/process.h"

namespace cordon {

inline constexpr std::chrono::seconds kMachineEnding(5);

class Watchdog {
 public:
  // Starts nothing unless a limit needs it. Returns once the measures at the start are taken.
  Watchdog(const Plan& plan, const StartedGuest& guest, const MemoryAlarm& alarm);

  // Ends the sandbox if a watcher dies before it. Starts the watcher of free space when it is due.
  void watch(Poller& poller);

  // The limit that has been passed, or the mishap of a machine. It does not wait.
  std::optional<Outcome> ruling();
  // Becomes readable with the first ruling. Empty for a sandbox on another machine.
  [[nodiscard]] FdRef verdicts() const { return verdicts_.read; }
  // Whether `watch` has seen a limit passed.
  [[nodiscard]] bool has_ruled() const { return !said_.empty(); }
  // Once the guest has ended: the first limit that was passed, if any.
  std::optional<Outcome> verdict();

 private:
  class Watcher;
  enum class Duty : uint8_t { disk, free_space, covers, the_rest };

  void start(Duty duty);
  void look_at_free_space();

  const Plan& plan_;
  const StartedGuest& started_;
  const MemoryAlarm& alarm_;
  const Process& guest_;
  Attendant* attendant_;  // may be null
  Pipe verdicts_;
  std::string said_;
  std::vector<Process> watchers_;
  bool lost_ = false;
  std::optional<FreeSpace> free_space_;  // until a watcher has taken it over
  Fd timer_;
  bool is_timer_set_ = false;
};

}  // namespace cordon
