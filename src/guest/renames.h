// Without redirect_dir, overlayfs fails with EXDEV when a directory from the lower layer is
// renamed. The seccomp filter intercepts each rename, and the guest first rebuilds such a directory
// in the upper layer. It does so with the workload's own rights, so winning a race here gains
// nothing.
//
// A rebuild moves the entries one by one, so the sandbox is paused for it. Files keep their inodes
// once they are in the upper layer, so descriptors that are open for writing stay valid.
#pragma once

#include "sys/seccomp.h"

namespace cordon::guest {

// Answers with an errno if the rename would fail even after a rebuild. Otherwise, after any
// internal error, and for a call that is not a rename, lets the kernel run the call. Without
// `pauses`, the workload itself must keep out of the directory during the call.
void answer_rename(FdRef listener, const SeccompNotification& call, bool pauses);

}  // namespace cordon::guest
