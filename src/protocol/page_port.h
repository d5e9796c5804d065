// Keeps sandboxes apart from the web page of `cordon ui`, which can apply and approve.
#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "sys/socket.h"

namespace cordon::protocol {

// The page takes one of these by default, and no sandbox is ever published on one. A server that
// had the page's origin even once could leave a service worker behind, and read each later token.
inline constexpr uint16_t kFirstPagePort = 26730;
inline constexpr uint16_t kLastPagePort = 26739;

inline bool is_reserved_for_page(uint16_t port) {
  return port >= kFirstPagePort && port <= kLastPagePort;
}

// The page's listener advertises a maximum segment size that no other server has. A gateway can see
// no file and no other socket, but it sees that on its own connection, before it relays a byte. So
// the check holds for any port, address and user, and whichever of the two started first.
inline constexpr int kPageSegmentSize = 12347;

// Call before listen.
inline void mark_as_page(FdRef listener) {
  set_socket_option(listener, IPPROTO_TCP, TCP_MAXSEG, kPageSegmentSize);
}

inline bool is_connected_to_page(FdRef socket) {
  constexpr int kTimestampBytes = 12;  // the kernel subtracts the options of each segment
  const int size = socket_option(socket, IPPROTO_TCP, TCP_MAXSEG);
  return size == kPageSegmentSize || size == kPageSegmentSize - kTimestampBytes;
}

}  // namespace cordon::protocol
