// Unix stream sockets that have a name in a folder, whose path may be of any length.
#pragma once

#include <sys/types.h>

#include <string>

#include "sys/fd.h"

namespace cordon {

// Replaces what has that name. The socket is non-blocking.
Fd listen_in(FdRef folder, const std::string& name);
// Empty, with errno set, if nobody listens.
Fd try_connect_in(FdRef folder, const std::string& name);

// For packets, under an abstract name. The first is non-blocking.
Fd listen_abstract(std::string_view name);
Fd try_connect_abstract(std::string_view name);

struct SocketPeer {
  pid_t pid = 0;  // 0 if it cannot be seen from here
  uid_t uid = 0;
};
SocketPeer peer_of(FdRef socket);

// Names a socket's network namespace, and is never reused. An accepted Unix socket has that of the
// process that connected.
uint64_t network_of(FdRef socket);

}  // namespace cordon
