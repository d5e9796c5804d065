#include "supervisor/published_ports.h"

#include "base/error.h"
#include "protocol/page_port.h"
#include "sys/socket.h"

namespace cordon::supervisor {

std::string host_side_of(const policy::Publication& publication, uint16_t host_port) {
  const policy::Host host =
      publication.address ? policy::Host{"", *publication.address} : policy::Host{"localhost"};
  return policy::Destination{host, host_port}.text();
}

// Browsers try either loopback address for "localhost", so both must have the same port. A host may
// lack one of them.
// NOLINTNEXTLINE(misc-no-recursion): at most once
PortListeners listen_for(const policy::Publication& publication) {
  constexpr int kMaxAttempts = 32;
  const std::vector<Address> addresses =
      publication.address ? std::vector{*publication.address} : std::vector{kLoopback4, kLoopback6};
  for (int attempt = 1;; ++attempt) {
    std::vector<Fd> sockets;
    Endpoint endpoint{addresses.front(), publication.host_port};
    int error = 0;
    for (const Address address : addresses) {
      endpoint.address = address;
      if (Fd socket = try_listen(endpoint)) {
        endpoint.port = local_endpoint(socket).value().port;
        sockets.push_back(std::move(socket));
        continue;
      }
      const bool is_missing = errno == EAFNOSUPPORT || errno == EADDRNOTAVAIL;
      if (is_missing && (address != addresses.back() || !sockets.empty())) continue;
      error = errno;
      break;
    }
    const bool is_reserved = protocol::is_reserved_for_page(endpoint.port);
    if (is_reserved) error = EADDRINUSE;
    if (error == 0) {
      return {{publication.port, endpoint.port, host_side_of(publication, endpoint.port)},
              std::move(sockets)};
    }
    if (publication.may_move) return listen_for({publication.address, 0, publication.port});
    if (publication.is_automatic() && error == EADDRINUSE && attempt < kMaxAttempts) continue;
    throw Error(
        fmt::format("--publish: cannot listen at {0}: {1}; choose another with "
                    "HOSTPORT:{2}, or any free one with auto:{2}",
                    endpoint.text(),
                    is_reserved ? "that port is kept for `cordon ui`" : describe_errno(error),
                    publication.port),
        error);
  }
}

}  // namespace cordon::supervisor
