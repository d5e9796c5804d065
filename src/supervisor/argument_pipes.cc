#include "supervisor/argument_pipes.h"

#include <unistd.h>

#include "base/error.h"
#include "base/text.h"
#include "sys/files.h"

namespace cordon::supervisor {
namespace {

std::optional<uint16_t> descriptor_named_by(std::string_view argument) {
  argument.remove_prefix(argument.rfind('=') + 1);
  for (const std::string_view directory : {"/dev/fd/", "/proc/self/fd/"}) {
    if (argument.starts_with(directory))
      return parse_number<uint16_t>(argument.substr(directory.size()));
  }
  return std::nullopt;
}

// Cordon's own descriptors all have FD_CLOEXEC, as has a pipe that an earlier argument has named.
std::optional<protocol::ArgumentPipe> inherited_pipe(uint16_t descriptor) {
  if (descriptor <= STDERR_FILENO || fcntl(descriptor, F_GETFD) != 0 ||
      !S_ISFIFO(stat_of(descriptor).st_mode))
    return std::nullopt;
  const int access = fcntl(descriptor, F_GETFL) & (O_ACCMODE | O_PATH);
  if (access != O_RDONLY && access != O_WRONLY) return std::nullopt;
  return protocol::ArgumentPipe{descriptor, access == O_WRONLY};
}

}  // namespace

void relay_argument_pipes(message::Spawn& request, protocol::Streams& streams) {
  for (const std::string& argument : request.arguments) {
    const std::optional<uint16_t> descriptor = descriptor_named_by(argument);
    const auto pipe = descriptor ? inherited_pipe(*descriptor) : std::nullopt;
    if (!pipe) continue;
    if (request.pipes.size() == protocol::kMaxArgumentPipes)
      fail("a command's arguments may name at most {} pipes", protocol::kMaxArgumentPipes);
    const protocol::StreamId id =
        protocol::stream_id(request.command, protocol::pipe_port(request.pipes.size()));
    request.pipes.push_back(*pipe);
    // The stream takes the descriptor itself, so that the other end learns when the command is
    // done.
    Fd own(pipe->descriptor);
    check(fcntl(own.get(), F_SETFD, FD_CLOEXEC), "take over a pipe");
    if (pipe->is_output) {
      streams.receive_into(id, {std::move(own)});
    } else {
      streams.send_from(id, {std::move(own)});
    }
  }
}

}  // namespace cordon::supervisor
