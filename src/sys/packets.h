// SOCK_SEQPACKET Unix sockets, with at most one descriptor attached to each packet.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "sys/fd.h"

namespace cordon {
inline namespace sys {

inline constexpr size_t kMaxPacketSize = 8 << 10;

std::pair<Fd, Fd> make_packet_pair();

struct Packet {
  std::string bytes;  // empty once the peer has gone
  Fd descriptor;
};

// Neither call blocks. send_packet returns 0 or an errno.
int send_packet(FdRef socket, std::string_view bytes, FdRef descriptor = -1);
std::optional<Packet> receive_packet(FdRef socket, bool with_descriptor = false);

// Whether a packet is waiting. EOF does not count.
bool has_packet(FdRef socket);

}  // namespace sys
}  // namespace cordon
