#include "sys/seccomp.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "base/error.h"
#include "sys/abi.h"

namespace cordon {
inline namespace sys {
namespace {

long load(FilterProgram program, unsigned long flags) {
  static_assert(sizeof(sock_filter) == sizeof(uint64_t));
  const sock_fprog header{static_cast<unsigned short>(program.size()),
                          reinterpret_cast<sock_filter*>(const_cast<uint64_t*>(program.data()))};
  return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &header);
}

}  // namespace

void load_filter(FilterProgram program) { check(load(program, 0), "load the system call filter"); }

Fd load_filter_with_listener(FilterProgram program) {
  // Each flag keeps signals from failing an intercepted call with EINTR: one after the listener has
  // received the call (Linux 5.19), and the other before. The kernel rejects an unknown flag before
  // it reads the program, so a failed try costs only an empty system call.
  constexpr unsigned long kKillable = SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
  long listener = -1;
  for (const unsigned long flags :
       {kKillable | abi::kSeccompRestartBeforeReceive, kKillable, 0UL}) {
    listener = load(program, SECCOMP_FILTER_FLAG_NEW_LISTENER | flags);
    if (listener >= 0 || errno != EINVAL) break;
  }
  Fd fd(check(listener, "load the system call filter with a listener"));
  ioctl(fd.get(), abi::kSeccompSetFlags, abi::kSeccompSyncWakeUp);  // only a speed-up
  return fd;
}

std::optional<SeccompNotification> receive_notification(FdRef listener) {
  seccomp_notif notice{};
  if (ioctl(listener.get(), SECCOMP_IOCTL_NOTIF_RECV, &notice) < 0) {
    if (errno == ENOENT || errno == EINTR) return std::nullopt;
    fail_errno("receive a seccomp notification");
  }
  SeccompNotification call{notice.id, static_cast<int>(notice.pid), notice.data.nr, {}};
  std::copy_n(std::begin(notice.data.args), call.arguments.size(), call.arguments.begin());
  return call;
}

void answer_notification(FdRef listener, const SeccompNotification& call,
                         std::optional<int> error) {
  seccomp_notif_resp answer{.id = call.id,
                            .val = std::max(-error.value_or(0), 0),
                            .error = std::min(-error.value_or(0), 0)};
  if (!error) answer.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
  if (ioctl(listener.get(), SECCOMP_IOCTL_NOTIF_SEND, &answer) < 0 && errno != ENOENT) {
    fail_errno("answer a seccomp notification");
  }
}

std::optional<bool> has_notification(FdRef listener) {
  pollfd state{listener.get(), POLLIN, 0};
  if (poll(&state, 1, 0) > 0 && (state.revents & POLLIN) == 0) return std::nullopt;
  return state.revents != 0;
}

std::string read_caller_text(const SeccompNotification& call, uint64_t address) {
  std::array<char, PATH_MAX> buffer;
  const iovec local{buffer.data(), buffer.size() - 1};
  const iovec remote{reinterpret_cast<void*>(address), local.iov_len};
  buffer.at(check(process_vm_readv(call.pid, &local, 1, &remote, 1, 0), "read a path")) = '\0';
  return buffer.data();
}

std::string read_caller_bytes(const SeccompNotification& call, uint64_t address, size_t size) {
  std::string bytes(size, '\0');
  const iovec local{bytes.data(), size};
  const iovec remote{reinterpret_cast<void*>(address), size};
  if (static_cast<size_t>(
          check(process_vm_readv(call.pid, &local, 1, &remote, 1, 0), "read an argument")) != size)
    throw Error("an argument ends early", EFAULT);
  return bytes;
}

void write_caller_bytes(const SeccompNotification& call, uint64_t address, std::string bytes) {
  const iovec local{bytes.data(), bytes.size()};
  const iovec remote{reinterpret_cast<void*>(address), bytes.size()};
  if (check(process_vm_writev(call.pid, &local, 1, &remote, 1, 0), "write a result") !=
      std::ssize(bytes))
    throw Error("a buffer ends early", EFAULT);
}

uint64_t read_caller_word(const SeccompNotification& call, uint64_t address) {
  uint64_t word = 0;
  read_caller_bytes(call, address, sizeof word).copy(reinterpret_cast<char*>(&word), sizeof word);
  return word;
}

}  // namespace sys
}  // namespace cordon
