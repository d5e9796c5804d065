// Plans the namespace jail that QEMU runs in, and the mounts that build the plan's tree in the VM.
#pragma once

#include "backend/vm/machine_config.h"
#include "protocol/init_protocol.h"

namespace cordon::vm {

// The uid and gid of the workload in the VM, and of QEMU in its jail. Never root's.
Owner vm_user(const Plan& plan);

// Plans a jail with QEMU's own files, the mounts in `parts`, and an empty /view.
Plan plan_jail(const Plan& plan, const MachineConfig& config, const std::vector<Mount>& parts);

// Adds the plan's mounts to the jail, beneath /view.
void add_view(const Plan& plan, Plan& jail_plan);

std::vector<Step> steps_for(const Plan& plan);

}  // namespace cordon::vm
