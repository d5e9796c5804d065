#include "sys/socket.h"

#include <ifaddrs.h>
#include <linux/tcp.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <memory>

#include "base/error.h"
#include "sys/seccomp.h"

namespace cordon {
inline namespace sys {

Fd try_socket(Address address, int type) {
  return Fd(socket(address.is_v4() ? AF_INET : AF_INET6, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

Fd try_bind(const Endpoint& endpoint, int type) {
  Fd socket = try_socket(endpoint.address, type);
  if (!socket) return socket;
  set_socket_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  SocketAddress address(endpoint);
  if (bind(socket.get(), address.get(), address.size) < 0) socket.close();
  return socket;
}

Fd try_listen(const Endpoint& endpoint) {
  Fd socket = try_bind(endpoint, SOCK_STREAM);
  if (socket && listen(socket.get(), SOMAXCONN) < 0) socket.close();
  return socket;
}

Fd try_accept(FdRef listener, Endpoint* peer) {
  SocketAddress address;
  Fd socket(accept4(listener.get(), address.get(), &address.size, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (socket && peer != nullptr) *peer = address.endpoint().value_or(Endpoint());
  return socket;
}

int connect_socket(FdRef socket, SocketAddress address) {
  const long result =
      syscall(SYS_connect, socket.get(), address.get(), address.size, 0, 0, long{kBypassListener});
  return result < 0 ? errno : 0;
}

int socket_option(FdRef socket, int level, int name) {
  int value = 0;
  socklen_t size = sizeof value;
  return getsockopt(socket.get(), level, name, &value, &size) < 0 ? -1 : value;
}

void set_socket_option(FdRef socket, int level, int name, int value) {
  setsockopt(socket.get(), level, name, &value, sizeof value);
}

std::optional<Endpoint> local_endpoint(FdRef socket) {
  SocketAddress address;
  if (getsockname(socket.get(), address.get(), &address.size) < 0) return std::nullopt;
  return address.endpoint();
}

void reset_on_close(FdRef socket, bool resets) {
  const linger at_once{resets ? 1 : 0, 0};
  setsockopt(socket.get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

size_t unsent_bytes(FdRef socket) {
  constexpr int kClosedState = 7;  // TCP_CLOSE, in which the count is stale
  tcp_info info{};
  socklen_t size = sizeof info;
  if (getsockopt(socket.get(), IPPROTO_TCP, TCP_INFO, &info, &size) < 0) return 0;
  return info.tcpi_state == kClosedState ? 0 : info.tcpi_notsent_bytes;
}

std::vector<Address> interface_addresses() {
  ifaddrs* first = nullptr;
  check(getifaddrs(&first), "list this machine's addresses");
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);
  std::vector<Address> addresses;
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    if (each->ifa_addr == nullptr || (each->ifa_flags & IFF_LOOPBACK) != 0) continue;
    if (const auto endpoint = endpoint_of(each->ifa_addr)) addresses.push_back(endpoint->address);
  }
  return addresses;
}

}  // namespace sys
}  // namespace cordon
