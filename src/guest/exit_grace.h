// The time that a command's leftover processes get to finish their output, as the `tee` in
// `exec > >(tee log)` must. Outside a sandbox they would simply outlive the command.
#pragma once

#include <sys/types.h>

#include <cstdint>

#include "sys/poller.h"

namespace cordon::guest {

class ExitGrace {
 public:
  // Waits for the process group `group`, or with 0 for every process in the sandbox.
  explicit ExitGrace(pid_t group) : group_(group) {}

  // Whether the processes have ended or used up the grace period. `is_stalled` means that they are
  // blocked on the reader of their output, which restarts the period. `written` counts the bytes of
  // that output.
  bool is_over(bool is_stalled, uint64_t written);
  // The latest time at which to call `is_over` again.
  [[nodiscard]] Clock::time_point due() const { return due_; }

 private:
  static constexpr std::chrono::milliseconds kIdleTime{500};
  static constexpr std::chrono::milliseconds kBusyTime{2000};

  pid_t group_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point due_ = start_ + kIdleTime;
  uint64_t written_ = 0;  // at the previous check
  bool was_stalled_ = false;
};

}  // namespace cordon::guest
