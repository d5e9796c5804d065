// What every sandbox sees of the kernel: /proc, the harmless devices, and tmpfs mounts.
#pragma once

#include <vector>

#include "plan/plan.h"

namespace cordon::plan {

std::vector<Mount> kernel_mounts(const Traits& traits, bool allows_nesting);

}  // namespace cordon::plan
