// What every sandbox sees of the kernel: /proc, the harmless devices, and tmpfs mounts.
#pragma once

#include <vector>

#include "plan/plan.h"

namespace cordon::plan {

std::vector<Mount> kernel_mounts(const Traits& traits, bool allows_nesting);

// A boot id for one start, from which a program can tell that its processes and /tmp are
// gone. Returns nothing unless Cordon itself mounts a /proc of the host's kernel.
std::vector<Mount> boot_id_mounts(const Traits& traits, std::string random_digits);

}  // namespace cordon::plan
