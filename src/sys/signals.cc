#include "sys/signals.h"

#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "base/error.h"

namespace cordon {
inline namespace sys {

SignalQueue::SignalQueue(const std::vector<int>& numbers) {
  const sigset_t set = signal_set(numbers);
  fd_ = Fd(check(signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK), "listen for signals"));
  sigprocmask(SIG_BLOCK, &set, &previous_);
}

SignalQueue::~SignalQueue() {
  while (next()) {
  }
  sigprocmask(SIG_SETMASK, &previous_, nullptr);
}

std::optional<ReceivedSignal> SignalQueue::next() {
  signalfd_siginfo info{};
  if (read(fd_.get(), &info, sizeof info) != sizeof info) return std::nullopt;
  return ReceivedSignal{static_cast<int>(info.ssi_signo), info.ssi_code == SI_KERNEL,
                        static_cast<pid_t>(info.ssi_pid)};
}

sigset_t signal_set(const std::vector<int>& numbers) {
  sigset_t set;
  sigemptyset(&set);
  for (const int number : numbers) sigaddset(&set, number);
  return set;
}

bool is_ignored(int number) {
  struct sigaction action {};
  return sigaction(number, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

void set_ignored(int number, bool ignored) {
  struct sigaction action {};
  action.sa_handler = ignored ? SIG_IGN : SIG_DFL;
  sigaction(number, &action, nullptr);
}

void reset_signals() {
  // glibc's sigaction refuses its two internal signals, yet its posix_spawn leaves them ignored, so
  // this uses the raw system call.
  constexpr std::array<uint64_t, 4> kDefaultAction{};
  for (int number = 1; number < NSIG; ++number)
    syscall(SYS_rt_sigaction, number, kDefaultAction.data(), nullptr, sizeof(uint64_t));
  const sigset_t none = signal_set({});
  sigprocmask(SIG_SETMASK, &none, nullptr);
}

void signal_process(FdRef process, int number) noexcept {
  syscall(SYS_pidfd_send_signal, process.get(), number, nullptr, 0);
}

}  // namespace sys
}  // namespace cordon
