// For a guest on another machine, whose container stands beside that of Cordon's agent.
#pragma once

#include <string>
#include <vector>

#include "sys/fd.h"

namespace cordon {

struct RelayCall {
  Fd call;
  Fd channel;
};

// Waits until the agent listens.
RelayCall call_relay();

// This process's own, without those that the engine or a shell has added.
std::vector<std::string> image_variables();

}  // namespace cordon
