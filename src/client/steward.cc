#include "client/steward.h"

#include <sys/socket.h>

#include "sys/packets.h"

namespace cordon {

std::unique_ptr<LiveSandbox> Steward::reach(const OwnRun& run) const {
  const std::optional<SandboxFolder> found = folder(run.name);
  std::unique_ptr<LiveSandbox> live = found ? LiveSandbox::reach(*found, {}) : nullptr;
  return live && live->supervisor() == run.supervisor ? std::move(live) : nullptr;
}

// Each request gets its own socket. The reply is length-prefixed rather than ended by EOF, because
// a process that the request leaves running may keep that socket open.
std::string Steward::exchange(const Errand& errand) const {
  auto [near, far] = make_socket_pair();
  int error = 0;
  while ((error = send_packet(socket_, ".", far)) == EAGAIN) {
    pollfd room{socket_.get(), POLLOUT, 0};
    poll(&room, 1, -1);
  }
  if (error != 0) fail("cannot reach the process that starts sandboxes: {}", describe_errno(error));
  far.close();
  write_all(near, encoded(errand), "a fork server request");
  shutdown(near.get(), SHUT_WR);
  const auto take = [&near = near](size_t size) {
    std::string bytes(size, '\0');
    if (read_up_to(near, bytes).size() != size) fail("the process that starts sandboxes died");
    return bytes;
  };
  auto reply = decoded<StewardReply>(take(decoded<uint32_t>(take(sizeof(uint32_t)), "a length")),
                                     "the fork server's reply");
  if (!reply.error.empty()) throw Error(reply.error);
  return std::move(reply.answer);
}

}  // namespace cordon
