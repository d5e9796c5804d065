// Starting one command.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "protocol/messages.h"
#include "sys/fd.h"

namespace cordon {

// The three standard ones, and perhaps more.
using StandardFds = std::vector<Fd>;

enum class LaunchStep { start, enter_folder, exec };

struct Launched {
  pid_t pid = 0;     // also its process group
  pid_t leader = 0;  // of its terminal's session, if it has one
  int error = 0;
  LaunchStep failed_step = LaunchStep::start;
};

// Lets the guest hold the descriptors of many commands. Those keep the limit as it was.
void make_room_for_commands();

// Returns once the command runs or has failed to. With `terminal`, it gets a process group in the
// caller's session, which must own that terminal; without, a session of its own.
Launched launch(const message::Spawn& request, const StandardFds& fds, FdRef terminal = -1);

std::string describe_failure(const message::Spawn& request, const Launched& launched);

}  // namespace cordon
