#include "remote/agent/canary.h"

#include <unistd.h>

#include "protocol/remote_messages.h"
#include "sys/poller.h"
#include "sys/socket.h"

namespace cordon::remote {
namespace {

Endpoint canary_at(const std::string& text) {
  constexpr uint16_t kPort = 7441;
  const std::optional<Address> address = parse_address(text);
  if (!address) fail("'{}' is not an address", text);
  return {*address, kPort};
}

// ECONNREFUSED counts as blocked: some networks reject rather than drop, and the peer is known to
// be listening.
bool reaches(const Endpoint& endpoint) {
  const Fd socket = try_socket(endpoint.address, SOCK_STREAM);
  if (!socket) fail_errno("make a socket");
  const int error = connect_socket(socket, SocketAddress(endpoint));
  if (error != EINPROGRESS) return error == 0;
  Poller poller;
  poller.watch(socket, POLLOUT, [] {});
  // Long enough for a lost SYN to be retransmitted.
  return poller.wait(Clock::now() + std::chrono::milliseconds(1200)) &&
         socket_option(socket, SOL_SOCKET, SO_ERROR) == 0;
}

}  // namespace

void serve_canary(const std::string& own_address) {
  const Fd listener = try_listen(canary_at(own_address));
  if (!listener) fail_errno("listen at {}", own_address);
  write_all(STDOUT_FILENO, fmt::format("{}ready canary\n", protocol::kAgentLinePrefix),
            "an answer");
  std::string line;
  for (char letter = 0; !read_up_to(STDIN_FILENO, {&letter, 1}).empty();) {
    if (letter != '\n') {
      line += letter;
      continue;
    }
    const bool was_reached = reaches(canary_at(std::exchange(line, {})));
    while (try_accept(listener)) {
    }
    write_all(
        STDOUT_FILENO,
        fmt::format("{}{}\n", protocol::kAgentLinePrefix, was_reached ? "reached" : "blocked"),
        "an answer");
  }
}

}  // namespace cordon::remote
