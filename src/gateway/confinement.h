// The gateway parses hostile bytes and holds secrets, so it gives up all that it does not need.
#pragma once

#include "sys/files.h"

namespace cordon {

// Leaves this process with no files, no programs, no signals and no debugger. Root becomes `ids`.
void confine_gateway(Owner ids);

}  // namespace cordon
