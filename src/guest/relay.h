// Connects a guest on a remote machine to the remote agent, which runs in a neighbouring container.
#pragma once

#include <string>
#include <vector>

#include "sys/fd.h"

namespace cordon::guest {

struct RelayConnection {
  Fd control;
  Fd channel;
};

// Retries until the remote agent listens, and then passes it the channel and this container's root.
RelayConnection connect_to_relay();

// This process's environment, without the variables that the container engine or a shell added.
std::vector<std::string> image_variables();

}  // namespace cordon::guest
