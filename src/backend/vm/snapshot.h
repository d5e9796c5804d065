// Boots a VM once to take a snapshot, and starts clones from that snapshot.
#pragma once

#include "backend/vm/cache.h"
#include "backend/vm/machine_config.h"

namespace cordon::backend::vm {

// Throws VmUnresponsive if the VM does not boot within `timeout`, or a trial clone does not resume.
void fill_snapshot_entry(const std::string& draft, const Cache::Entry& kernel,
                         const MachineConfig& config, const plan::Plan& plan,
                         std::chrono::seconds timeout);

// `memory` is the workload's limit. Throws VmUnresponsive if the clone does not resume.
confine::StartedGuest start_clone(const Cache::Entry& snapshot, const MachineConfig& config,
                                  const plan::Plan& plan, uint64_t memory,
                                  const confine::JoinCgroups& join_cgroups);

}  // namespace cordon::backend::vm
