// Starts the sandbox's own containerd and dockerd; see protocol/container_engine.h.
#pragma once

namespace cordon::guest {

// Returns the exit status, once the engine answers or has failed. There is no time limit, as an
// emulated machine on a busy host may need minutes.
int start_container_engine();

}  // namespace cordon::guest
