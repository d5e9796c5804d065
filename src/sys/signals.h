// Signals, received as events.
#pragma once

#include <csignal>
#include <optional>
#include <vector>

#include "sys/fd.h"

namespace cordon {

struct ReceivedSignal {
  int number;
  bool from_terminal;  // raised by a key, and so meant for a whole process group
  pid_t sender;        // 0 if the receiver cannot see it
};

// Blocks some signals for as long as it lives, and delivers them through a descriptor.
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

// Unblocks every signal and ignores none, since exec passes both kinds of setting on.
void reset_signals();

// `process` is a pidfd or a process's folder in /proc. One that has ended is no error.
void signal_process(FdRef process, int number) noexcept;

}  // namespace cordon
