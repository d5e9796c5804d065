// Plans the namespace jail that QEMU runs in, and the mounts that build the plan's tree in the VM.
#pragma once

#include "backend/vm/machine_config.h"
#include "protocol/init_protocol.h"

namespace cordon::backend::vm {

// The uid and gid of the workload in the VM, and of QEMU in its jail. Never root's.
Owner vm_user(const plan::Plan& plan);

// Plans a jail with QEMU's own files, the mounts in `parts`, and an empty /view.
plan::Plan plan_jail(const plan::Plan& plan, const MachineConfig& config,
                     const std::vector<plan::Mount>& parts);

// Adds the plan's mounts to the jail, beneath /view.
void add_view(const plan::Plan& plan, plan::Plan& jail_plan);

std::vector<protocol::vm::Step> steps_for(const plan::Plan& plan);

}  // namespace cordon::backend::vm
