// Netlink requests that change a network namespace.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "sys/fd.h"

namespace cordon {
inline namespace sys {

template <typename Value>
std::string raw_bytes(const Value& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// `content` may be further attributes.
std::string netlink_attribute(uint16_t type, std::string_view content);
// `content` is the family's own header, followed by attributes.
std::string netlink_message(uint16_t type, uint16_t flags, std::string_view content);

Fd open_netlink(int protocol);
// Sends the messages in one datagram, and throws if the kernel rejects any. They must not ask for
// an acknowledgement.
void send_netlink(FdRef socket, std::string_view messages, std::string_view action);

}  // namespace sys
}  // namespace cordon
