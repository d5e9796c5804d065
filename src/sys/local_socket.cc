#include "sys/local_socket.h"

#include <sys/socket.h>
#include <sys/un.h>

#include "sys/error.h"
#include "sys/files.h"
#include "sys/path.h"

namespace cordon {
namespace {

sockaddr_un address_in(FdRef folder, const std::string& name) {
  sockaddr_un address{.sun_family = AF_UNIX};
  join(path_of(folder), name).copy(address.sun_path, sizeof address.sun_path - 1);
  return address;
}

Fd local_socket(int flags) {
  return Fd(check(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0), "make a socket"));
}

}  // namespace

Fd listen_in(FdRef folder, const std::string& name) {
  Fd socket = local_socket(SOCK_NONBLOCK);
  const sockaddr_un address = address_in(folder, name);
  check(fchmod(socket.get(), S_IRUSR | S_IWUSR), "set a socket's mode");
  remove_file(folder, name);
  check(bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
        "make the socket {}", name);
  check(listen(socket.get(), SOMAXCONN), "listen on the socket {}", name);
  return socket;
}

Fd try_connect_in(FdRef folder, const std::string& name) {
  Fd socket = local_socket(0);
  const sockaddr_un address = address_in(folder, name);
  const auto connect_it = [&] {
    return connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address);
  };
  return retry(connect_it) == 0 ? std::move(socket) : Fd();
}

SocketPeer peer_of(FdRef socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  check(getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size),
        "identify a socket's peer");
  return {peer.pid, peer.uid};
}

uint64_t network_of(FdRef socket) {
  uint64_t cookie = 0;
  socklen_t size = sizeof cookie;
  check(getsockopt(socket.get(), SOL_SOCKET, SO_NETNS_COOKIE, &cookie, &size),
        "identify a socket's network");
  return cookie;
}

}  // namespace cordon
