#include "sys/late_release.h"

#include <sys/socket.h>

#include <array>

#include "sys/packets.h"

namespace cordon {

// It waits on a socket that only its own queue refers to. Closing that wakes the kernel's collector
// of such cycles.
void release_late(Fd fd) noexcept {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) < 0) return;
  const Fd sender(ends[0]);
  const Fd holder(ends[1]);  // closed first, so that the collector finds it abandoned
  send_packet(sender, ".", fd);
  send_packet(sender, ".", holder);
  fd.close();
}

}  // namespace cordon
