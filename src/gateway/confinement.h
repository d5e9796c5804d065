// The gateway's own confinement. It parses hostile bytes and holds secrets, so it drops every
// privilege that it does not need.
#pragma once

#include "sys/files.h"

namespace cordon::gateway {

// Afterwards this process cannot open files, run programs, signal others or be traced. If it runs
// as root, it switches to `ids`.
void confine_gateway(Owner ids);

}  // namespace cordon::gateway
