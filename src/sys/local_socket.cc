#include "sys/local_socket.h"

#include <sys/socket.h>
#include <sys/un.h>

#include "base/error.h"
#include "base/path.h"
#include "sys/files.h"

namespace cordon {
inline namespace sys {
namespace {

sockaddr_un address_in(FdRef directory, const std::string& name) {
  sockaddr_un address{.sun_family = AF_UNIX};
  join(path_of(directory), name).copy(address.sun_path, sizeof address.sun_path - 1);
  return address;
}

sockaddr_un abstract_address(std::string_view name) {
  sockaddr_un address{.sun_family = AF_UNIX};
  name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
  return address;
}

Fd local_socket(int type) {
  return Fd(check(socket(AF_UNIX, type | SOCK_CLOEXEC, 0), "make a socket"));
}

Fd listen_at(Fd socket, const sockaddr_un& address, std::string_view name) {
  check(bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
        "make the socket {}", name);
  check(listen(socket.get(), SOMAXCONN), "listen on the socket {}", name);
  return socket;
}

Fd try_connect_to(Fd socket, const sockaddr_un& address) {
  const auto connect_it = [&] {
    return connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address);
  };
  return retry(connect_it) == 0 ? std::move(socket) : Fd();
}

}  // namespace

Fd listen_in(FdRef directory, const std::string& name) {
  Fd socket = local_socket(SOCK_STREAM | SOCK_NONBLOCK);
  check(fchmod(socket.get(), S_IRUSR | S_IWUSR), "set a socket's mode");
  remove_file(directory, name);
  return listen_at(std::move(socket), address_in(directory, name), name);
}

Fd try_connect_in(FdRef directory, const std::string& name) {
  return try_connect_to(local_socket(SOCK_STREAM), address_in(directory, name));
}

Fd listen_abstract(std::string_view name) {
  return listen_at(local_socket(SOCK_SEQPACKET | SOCK_NONBLOCK), abstract_address(name), name);
}

Fd try_connect_abstract(std::string_view name) {
  return try_connect_to(local_socket(SOCK_SEQPACKET), abstract_address(name));
}

SocketPeer peer_of(FdRef socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  check(getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size),
        "identify a socket's peer");
  return {peer.pid, peer.uid};
}

uint64_t netns_cookie_of(FdRef socket) {
  uint64_t cookie = 0;
  socklen_t size = sizeof cookie;
  check(getsockopt(socket.get(), SOL_SOCKET, SO_NETNS_COOKIE, &cookie, &size),
        "identify a socket's network");
  return cookie;
}

}  // namespace sys
}  // namespace cordon
