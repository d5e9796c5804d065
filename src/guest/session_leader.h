// The session leader: a small process that owns a command's terminal, as a shell would. The kernel
// ignores Ctrl-Z for an orphaned process group, so the command needs a parent in its session, and
// the guest can lead only one session.
#pragma once

#include <csignal>

#include "guest/launch.h"

namespace cordon::guest {

// Tells a session leader to make its command the terminal's foreground process group.
inline constexpr int kForegroundSignal = SIGUSR1;

// The leader writes a message::Stopped to `stops` whenever job control stops the command. It exits
// when the command does, without reaping it, so the guest inherits the zombie and collects its
// status.
Launched launch_in_session(const message::Spawn& request, const UserChange& user,
                           const StandardFds& fds, FdRef terminal, FdRef stops);

}  // namespace cordon::guest
