// The small process that owns a command's terminal, as a shell would. The kernel ignores Ctrl-Z for
// a process group unless its parent is in the same session, and the guest can lead only one.
#pragma once

#include <csignal>

#include "guest/launch.h"

namespace cordon {

// Tells a leader to hand the keyboard to its command.
inline constexpr int kForegroundSignal = SIGUSR1;

// The leader writes a message::Stopped to `stops` whenever job control stops the command. It leaves
// when the command does, without reaping it, so the status reaches the guest as any other does.
Launched launch_in_session(const message::Spawn& request, const StandardFds& fds, FdRef terminal,
                           FdRef stops);

}  // namespace cordon
