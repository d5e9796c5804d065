// IP sockets. All that are made here are non-blocking. The try_ forms return an empty descriptor
// and leave errno set.
#pragma once

#include <vector>

#include "base/address.h"
#include "sys/fd.h"

namespace cordon {

Fd try_socket(Address address, int type);
Fd try_bind(const Endpoint& endpoint, int type);
Fd try_listen(const Endpoint& endpoint);
Fd try_accept(FdRef listener, Endpoint* peer = nullptr);

// Returns 0 or an errno. A sandbox's seccomp listener is not asked.
int connect_socket(FdRef socket, SocketAddress address);

// -1 if it cannot be read.
int socket_option(FdRef socket, int level, int name);
void set_socket_option(FdRef socket, int level, int name, int value);
std::optional<Endpoint> local_endpoint(FdRef socket);

// Makes closing the socket a reset, so that its peer sees a failure and not an empty reply.
void reset_on_close(FdRef socket, bool resets = true);
// What was written to a TCP socket, and has not left yet. 0 for any other socket.
size_t unsent_bytes(FdRef socket);

// The addresses of this machine's interfaces, but for the loopback interface's.
std::vector<Address> interface_addresses();

}  // namespace cordon
