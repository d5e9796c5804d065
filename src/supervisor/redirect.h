// A jail that starts with the network off gets its SYN tap (confine/syn_tap.h) with the first rule.
#pragma once

#include <vector>

#include "sys/fd.h"

namespace cordon::supervisor {

// Returns the tap's sockets, for the guest. Throws if the guest is not a child of this process in a
// jail, or if the kernel cannot have a tap.
std::vector<Fd> tap_running_jail();

}  // namespace cordon::supervisor
