// Without redirect_dir, overlayfs fails with EXDEV when a directory from the lower layer is
// renamed. The seccomp filter intercepts each rename, and the guest first rebuilds such a directory
// in the upper layer. It does so with the workload's own rights, so winning a race here gains
// nothing.
#pragma once

#include "sys/seccomp.h"

namespace cordon::guest {

// Returns an errno if the rename would fail even after a rebuild. Otherwise, and after any internal
// error, returns 0, and the kernel runs the call.
int prepare_rename(const SeccompNotification& call) noexcept;

}  // namespace cordon::guest
