#include "guest/exit_grace.h"

#include <utility>

#include "guest/family.h"

namespace cordon {

bool ExitGrace::is_over(bool is_stalled) {
  constexpr std::chrono::milliseconds kRecheck(50);
  if (!has_processes(group_)) return true;
  const Clock::time_point now = Clock::now();
  if (std::exchange(was_stalled_, is_stalled) || is_stalled) {
    start_ = now;
    due_ = now + kIdleTime;
  }
  if (now < due_) return false;
  due_ = now + kRecheck;
  return now >= start_ + kBusyTime || !has_running_thread(group_);
}

}  // namespace cordon
