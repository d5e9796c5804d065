#include "sys/packets.h"

#include <sys/socket.h>

#include <array>
#include <cstring>

#include "base/error.h"

namespace cordon {
inline namespace sys {
namespace {

struct Control {
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> bytes{};
};

}  // namespace

std::pair<Fd, Fd> make_packet_pair() {
  std::array<int, 2> ends{};
  check(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()), "make a socket pair");
  return {Fd(ends[0]), Fd(ends[1])};
}

int send_packet(FdRef socket, std::string_view bytes, FdRef descriptor) {
  iovec data{const_cast<char*>(bytes.data()), bytes.size()};
  msghdr header{.msg_iov = &data, .msg_iovlen = 1};
  Control control;
  if (const int number = descriptor.get(); number >= 0) {
    header.msg_control = control.bytes.data();
    header.msg_controllen = control.bytes.size();
    cmsghdr* rights = CMSG_FIRSTHDR(&header);
    *rights = {CMSG_LEN(sizeof number), SOL_SOCKET, SCM_RIGHTS};
    std::memcpy(CMSG_DATA(rights), &number, sizeof number);
  }
  const auto send = [&] { return sendmsg(socket.get(), &header, MSG_DONTWAIT | MSG_NOSIGNAL); };
  return retry(send) < 0 ? errno : 0;
}

std::optional<Packet> receive_packet(FdRef socket, bool with_descriptor) {
  std::array<char, kMaxPacketSize> buffer;
  iovec data{buffer.data(), buffer.size()};
  msghdr header{.msg_iov = &data, .msg_iovlen = 1};
  Control control;
  if (with_descriptor) {
    header.msg_control = control.bytes.data();
    header.msg_controllen = CMSG_LEN(sizeof(int));  // CMSG_SPACE's padding would fit a second fd
  }
  ssize_t count = 0;
  // If the peer closed with data unread, recvmsg fails once with ECONNRESET before it returns the
  // peer's last packets.
  do {
    count = recvmsg(socket.get(), &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  } while (count < 0 && (errno == EINTR || errno == ECONNRESET));
  if (count < 0 && errno == EAGAIN) return std::nullopt;
  Packet packet;
  if (count < 0) return packet;
  packet.bytes.assign(buffer.data(), count);
  const cmsghdr* rights = CMSG_FIRSTHDR(&header);
  if (int number = -1; rights != nullptr && rights->cmsg_len == CMSG_LEN(sizeof number)) {
    std::memcpy(&number, CMSG_DATA(rights), sizeof number);
    packet.descriptor = Fd(number);
  }
  return packet;
}

bool has_packet(FdRef socket) {
  char first = 0;
  return recv(socket.get(), &first, 1, MSG_DONTWAIT | MSG_PEEK) > 0;
}

}  // namespace sys
}  // namespace cordon
