// The VM's writable disk: a sparse file with an ext4 file system. Once a VM has had it, its content
// is hostile, so the host never reads, checks or mounts it.
#pragma once

#include "plan/plan.h"

namespace cordon::backend::vm {

// Every disk has this size, as a snapshot's kernel has already asked for it.
inline constexpr uint64_t kDiskBytes = uint64_t{256} << 30;

// Creates and formats the plan's disk, unless it exists.
void make_scratch_disk(const plan::Plan& plan);

}  // namespace cordon::backend::vm
