// gVisor, whose own kernel in user space answers the workload's system calls.
#pragma once

#include "backend/backend.h"

namespace cordon::backend {

const Backend& gvisor_backend();

}  // namespace cordon::backend
