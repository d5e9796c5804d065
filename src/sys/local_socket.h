// Unix sockets, named in a directory whose path may be longer than sun_path, or in the abstract
// namespace.
#pragma once

#include <sys/types.h>

#include <string>

#include "sys/fd.h"

namespace cordon {
inline namespace sys {

// Replaces any existing file of that name. The socket is non-blocking.
Fd listen_in(FdRef directory, const std::string& name);
// Returns an empty Fd, with errno set, if nobody listens.
Fd try_connect_in(FdRef directory, const std::string& name);

// SOCK_SEQPACKET sockets with an abstract name. The listening socket is non-blocking.
Fd listen_abstract(std::string_view name);
Fd try_connect_abstract(std::string_view name);

struct SocketPeer {
  pid_t pid = 0;  // 0 if the peer is outside this PID namespace
  uid_t uid = 0;
};
SocketPeer peer_of(FdRef socket);

// The cookie of a socket's network namespace, which is never reused. An accepted Unix socket has
// the namespace of the process that connected.
uint64_t netns_cookie_of(FdRef socket);

}  // namespace sys
}  // namespace cordon
