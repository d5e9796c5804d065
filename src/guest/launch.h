// Starting one command.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "guest/users.h"
#include "protocol/messages.h"
#include "sys/fd.h"

namespace cordon::guest {

// Standard input, output and error, followed by any extra descriptors. An empty one stays closed.
using StandardFds = std::vector<Fd>;

enum class LaunchStep { start, change_user, enter_directory, exec };

struct Launched {
  pid_t pid = 0;     // also its process group
  pid_t leader = 0;  // the session leader, if the command has a terminal
  int error = 0;
  LaunchStep failed_step = LaunchStep::start;
};

// Raises RLIMIT_NOFILE, so that the guest can hold the descriptors of many commands. Commands still
// get the original limit.
void raise_guest_descriptor_limit();

// Returns once the command has called exec or failed to start. With `terminal`, the command gets a
// process group in the caller's session, which must own that terminal; without, a session of its
// own.
Launched launch(const message::Spawn& request, const UserChange& user, const StandardFds& fds,
                FdRef terminal = -1);

std::string describe_failure(const message::Spawn& request, const Launched& launched);

}  // namespace cordon::guest
