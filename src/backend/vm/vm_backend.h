// The VM backend: the workload gets its own kernel in a QEMU microvm, inside a namespace jail.
#pragma once

#include "backend/backend.h"

namespace cordon::backend {

const Backend& vm_backend();

}  // namespace cordon::backend
