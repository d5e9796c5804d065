// Runs system calls in another thread, as a debugger does, for state that only the thread itself
// can change.
#pragma once

#include <sys/types.h>
#include <sys/user.h>

#include <array>
#include <cstdint>
#include <string>

namespace cordon::guest {

class InjectedCalls {
 public:
  // `thread` must be a tracee that an interrupt has stopped. Throws if it cannot safely take calls.
  explicit InjectedCalls(pid_t thread);
  InjectedCalls(const InjectedCalls&) = delete;
  InjectedCalls& operator=(const InjectedCalls&) = delete;
  // Leaves the thread stopped as it was found, so that a call that it was in is restarted.
  ~InjectedCalls();

  // Returns the call's result, and throws if it fails.
  int64_t call(long number, const std::array<int64_t, 6>& arguments);
  // Copies a path into the thread's memory, over the previous one, and returns its address there.
  int64_t place(const std::string& path);

 private:
  void resume_until(int request, int wanted) const;

  pid_t thread_;
  uint64_t instruction_;  // the address of a system call instruction
  user_regs_struct registers_;
  uint64_t signal_mask_ = 0;
  int64_t buffer_ = 0;
};

}  // namespace cordon::guest
