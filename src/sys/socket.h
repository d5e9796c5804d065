// IP sockets. All that are made here are non-blocking. The try_ forms return an empty descriptor
// and leave errno set.
#pragma once

#include <vector>

#include "base/address.h"
#include "sys/fd.h"

namespace cordon {
inline namespace sys {

Fd try_socket(Address address, int type);
Fd try_bind(const Endpoint& endpoint, int type);
Fd try_listen(const Endpoint& endpoint);
Fd try_accept(FdRef listener, Endpoint* peer = nullptr);

// Returns 0 or an errno. The call bypasses a sandbox's seccomp listener.
int connect_socket(FdRef socket, SocketAddress address);

// Returns -1 if the option cannot be read.
int socket_option(FdRef socket, int level, int name);
void set_socket_option(FdRef socket, int level, int name, int value);
std::optional<Endpoint> local_endpoint(FdRef socket);

// Makes close send a TCP RST, so that the peer sees a failure and not an empty reply.
void reset_on_close(FdRef socket, bool resets = true);
// The number of bytes written to a TCP socket but not sent yet. 0 for any other socket.
size_t unsent_bytes(FdRef socket);

// The addresses of the host's interfaces, except the loopback interface.
std::vector<Address> interface_addresses();

}  // namespace sys
}  // namespace cordon
