// A sandbox that starts with the network off has no seccomp listener for connect(), and a running
// process cannot be given one. When the first rule is added, the sandbox's network namespace is
// therefore set up to redirect outgoing TCP to the guest's proxy port, where SO_ORIGINAL_DST tells
// the destination. This decides nothing: the namespace still has only a loopback.
#pragma once

namespace cordon::supervisor {

// Throws if the guest is not a child of this process in a jail, or if the kernel lacks nftables NAT
// or policy routing.
void redirect_connections();

}  // namespace cordon::supervisor
