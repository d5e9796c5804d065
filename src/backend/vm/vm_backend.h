// A kernel of the workload's own, in QEMU's microvm, which itself runs in a namespace sandbox.
#pragma once

#include "backend/backend.h"

namespace cordon {

const Backend& vm_backend();

}  // namespace cordon
