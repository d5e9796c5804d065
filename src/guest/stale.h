// QEMU's 9p server changes an open file by its path. After the file is unlinked, the change would
// hit whichever file has that path now. So in a VM the filter intercepts those calls, and they fail
// with ESTALE. This is not a security measure.
#pragma once

#include "sys/seccomp.h"

namespace cordon::guest {

bool changes_stale_file(const SeccompNotification& call) noexcept;

}  // namespace cordon::guest
