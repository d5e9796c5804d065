#include "sys/netlink.h"

#include <linux/netlink.h>
#include <sys/socket.h>

#include "base/error.h"
#include "sys/fd.h"

namespace cordon {
inline namespace sys {

std::string netlink_attribute(uint16_t type, std::string_view content) {
  std::string bytes = raw_bytes(nlattr{static_cast<uint16_t>(NLA_HDRLEN + content.size()), type});
  bytes += content;
  bytes.resize(NLA_ALIGN(bytes.size()));
  return bytes;
}

std::string netlink_message(uint16_t type, uint16_t flags, std::string_view content) {
  const nlmsghdr header{.nlmsg_len = static_cast<uint32_t>(NLMSG_LENGTH(content.size())),
                        .nlmsg_type = type,
                        .nlmsg_flags = static_cast<uint16_t>(flags | NLM_F_REQUEST)};
  return raw_bytes(header).append(content);
}

Fd open_netlink(int protocol) {
  return Fd(check(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, protocol), "make a netlink socket"));
}

// The kernel handles a request during the send, so any error is queued by the time that returns.
void send_netlink(FdRef socket, std::string_view messages, std::string_view action) {
  check(send(socket.get(), messages.data(), messages.size(), 0), "{}", action);
  struct {
    nlmsghdr header;
    nlmsgerr body;
  } reply{};
  if (recv(socket.get(), &reply, sizeof reply, MSG_DONTWAIT) < 0) return;
  errno = -reply.body.error;
  fail_errno("{}", action);
}

}  // namespace sys
}  // namespace cordon
