#include "client/fork_server.h"

#include <sys/socket.h>

#include "sys/packets.h"

namespace cordon::client {

std::unique_ptr<LiveSandbox> ForkServer::reach(const protocol::RunId& run,
                                               LiveSandbox::ConnectOptions options) const {
  const std::optional<state::SandboxDirectory> found = directory(run.name);
  std::unique_ptr<LiveSandbox> live = found ? LiveSandbox::reach(*found, options) : nullptr;
  return live && live->supervisor() == run.supervisor ? std::move(live) : nullptr;
}

// Each request gets its own socket. The reply is length-prefixed rather than ended by EOF, because
// a process that the request leaves running may keep that socket open.
Fd ForkServer::send(const protocol::ForkRequest& fork_request) const {
  auto [own_end, server_end] = make_socket_pair();
  int error = 0;
  while ((error = send_packet(socket_, ".", server_end)) == EAGAIN) {
    pollfd writable{socket_.get(), POLLOUT, 0};
    poll(&writable, 1, -1);
  }
  if (error != 0) fail("cannot reach the fork server: {}", describe_errno(error));
  server_end.close();
  write_all(own_end, encoded(fork_request), "a fork server request");
  shutdown(own_end.get(), SHUT_WR);
  return std::move(own_end);
}

std::string ForkServer::read_answer(FdRef socket) {
  constexpr std::string_view kSubject = "the fork server's reply";
  auto reply = decoded<protocol::ForkServerReply>(
      read_frame(socket, UINT32_MAX, kSubject, "the fork server died"), kSubject);
  if (!reply.error.empty()) throw RequestRefused(reply.error, static_cast<int>(reply.code));
  return std::move(reply.answer);
}

}  // namespace cordon::client
