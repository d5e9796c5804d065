// Loads a compiled seccomp filter, and answers its user notifications.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "sys/fd.h"

namespace cordon {
inline namespace sys {

// Each element is one BPF instruction.
using FilterProgram = std::span<const uint64_t>;

// A rename or connect with this value in its sixth argument, which the kernel ignores, bypasses the
// listener. The listener marks its own calls this way. A workload may do so too, because the
// listener makes no security decisions.
inline constexpr uint32_t kBypassListener = 0x636f7264;

// Both need no_new_privs.
void load_filter(FilterProgram program);
Fd load_filter_with_listener(FilterProgram program);

struct SeccompNotification {
  uint64_t id;
  int pid;
  int number;
  std::array<uint64_t, 6> arguments;
};

// Returns nullopt if the calling process was interrupted before the notification was read.
std::optional<SeccompNotification> receive_notification(FdRef listener);
// Whether a notification is pending, without blocking. Returns nullopt once no process uses the
// filter.
std::optional<bool> has_notification(FdRef listener);
// These access the calling process's memory, and throw without ptrace permission. A string ends at
// its NUL or at PATH_MAX.
std::string read_caller_text(const SeccompNotification& call, uint64_t address);
uint64_t read_caller_word(const SeccompNotification& call, uint64_t address);
std::string read_caller_bytes(const SeccompNotification& call, uint64_t address, size_t size);
void write_caller_bytes(const SeccompNotification& call, uint64_t address, std::string bytes);
// Makes the system call return -`error`, so a value of 0 or less is a success. Without `error`, the
// kernel runs the call itself (SECCOMP_USER_NOTIF_FLAG_CONTINUE).
void answer_notification(FdRef listener, const SeccompNotification& call, std::optional<int> error);

}  // namespace sys
}  // namespace cordon
