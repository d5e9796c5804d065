#include "guest/connects.h"

#include <netinet/in.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "sys/files.h"
#include "sys/local_socket.h"
#include "sys/socket.h"

namespace cordon::guest {
namespace {

// A seccomp notification gives the calling thread's id, but pidfd_open takes only a thread group
// leader.
Fd open_process(int thread) {
  if (Fd process(syscall(SYS_pidfd_open, thread, 0)); process) return process;
  const std::string status = read_file(kCurrentDirectory, fmt::format("/proc/{}/status", thread));
  return Fd(check(syscall(SYS_pidfd_open, keyed_number(status, "Tgid:"), 0), "open a process"));
}

}  // namespace

std::optional<Endpoint> connect_target(const SeccompNotification& call) {
  SocketAddress address;
  const size_t size = std::min<size_t>(static_cast<uint32_t>(call.arguments[2]), address.size);
  const iovec local{address.get(), size};
  const iovec remote{reinterpret_cast<void*>(call.arguments[1]), size};
  if (size < sizeof(sockaddr_in)) return std::nullopt;
  if (process_vm_readv(call.pid, &local, 1, &remote, 1, 0) < 0 && errno != EFAULT && errno != ESRCH)
    fail_errno("read an address");
  return address.endpoint();
}

Fd connect_caller_socket(const SeccompNotification& call) {
  static const uint64_t kOwnNetwork = netns_cookie_of(try_socket(kLoopback4, SOCK_DGRAM));
  Fd socket(syscall(SYS_pidfd_getfd, open_process(call.pid).get(), call.arguments[0], 0));
  if (!socket && errno != EBADF) fail_errno("reach a socket");
  const int family = socket_option(socket, SOL_SOCKET, SO_DOMAIN);
  const bool is_tcp = (family == AF_INET || family == AF_INET6) &&
                      socket_option(socket, SOL_SOCKET, SO_TYPE) == SOCK_STREAM;
  return is_tcp && netns_cookie_of(socket) == kOwnNetwork ? std::move(socket) : Fd();
}

}  // namespace cordon::guest
