// An overlay without redirects answers EXDEV to the rename of a folder that exists in its lower
// layer. The filter holds each rename for the guest, which first rebuilds such a folder in the
// upper layer. That is a convenience with the workload's own rights, so a race here gains nothing.
#pragma once

#include "sys/seccomp.h"

namespace cordon {

// Returns the errno of a rename that is not worth a rebuild because it must fail, else 0. Whatever
// goes wrong here, the kernel then answers the call itself.
int prepare_rename(const HeldCall& call) noexcept;

}  // namespace cordon
