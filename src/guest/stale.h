// QEMU's 9p changes an open file by its name. Once the file has lost that name, the change would
// fall on whichever file has it now. So in a machine those calls are held. This guards nothing.
#pragma once

#include "sys/seccomp.h"

namespace cordon {

bool changes_stale_file(const HeldCall& call) noexcept;

}  // namespace cordon
