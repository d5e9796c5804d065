#include "guest/exit_grace.h"

#include <utility>

#include "guest/process_tree.h"

namespace cordon::guest {

bool ExitGrace::is_over(bool is_stalled, uint64_t written) {
  constexpr std::chrono::milliseconds kRecheck(50);
  if (!has_processes(group_)) return true;
  const Clock::time_point now = Clock::now();
  if (std::exchange(was_stalled_, is_stalled) || is_stalled) {
    start_ = now;
    due_ = now + kIdleTime;
  }
  if (now < due_) return false;
  due_ = now + kRecheck;
  // A writer may be sleeping only because the guest has not yet read its pipe.
  const bool has_written = std::exchange(written_, written) != written;
  return now >= start_ + kBusyTime || (!has_written && !has_running_thread(group_));
}

}  // namespace cordon::guest
