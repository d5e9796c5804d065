// gVisor, whose own kernel in user space answers the workload's system calls.
#pragma once

#include "backend/backend.h"

namespace cordon {

const Backend& gvisor_backend();

}  // namespace cordon
