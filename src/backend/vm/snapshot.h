// Booting a machine once, and starting clones of it.
#pragma once

#include "backend/vm/cache.h"
#include "backend/vm/design.h"

namespace cordon::vm {

// Throws Silence if the machine does not boot within `patience`, or a clone of it does not wake.
void fill_snapshot_entry(const std::string& draft, const Cache::Entry& kernel, const Design& design,
                         const Plan& plan, std::chrono::seconds patience);

// `memory` is for the workload. Throws Silence if the clone does not wake.
StartedGuest start_clone(const Cache::Entry& snapshot, const Design& design, const Plan& plan,
                         uint64_t memory, const Enrol& enrol);

}  // namespace cordon::vm
