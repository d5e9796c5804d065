// Signals, received as events.
#pragma once

#include <csignal>
#include <optional>
#include <vector>

#include "sys/fd.h"

namespace cordon {
inline namespace sys {

struct ReceivedSignal {
  int number;
  bool from_terminal;  // raised by a key, and so meant for a whole process group
  pid_t sender;        // 0 if the sender is outside this PID namespace
};

// Blocks the given signals for its lifetime, and delivers them through a signalfd.
class SignalQueue {
 public:
  explicit SignalQueue(const std::vector<int>& numbers);
  SignalQueue(const SignalQueue&) = delete;
  SignalQueue& operator=(const SignalQueue&) = delete;
  ~SignalQueue();

  [[nodiscard]] FdRef fd() const { return fd_; }
  std::optional<ReceivedSignal> next();

 private:
  sigset_t previous_{};
  Fd fd_;
};

sigset_t signal_set(const std::vector<int>& numbers);
bool is_ignored(int number);
void set_ignored(int number, bool ignored);

// Unblocks every signal and restores its default action, because the signal mask and SIG_IGN both
// survive exec.
void reset_signals();

// `process` is a pidfd or a /proc/PID descriptor. It is not an error if the process has exited.
void signal_process(FdRef process, int number) noexcept;

}  // namespace sys
}  // namespace cordon
