// The real root of a VM, which `--user root` and `--engine` give. Such a workload can take over the
// guest and the VM's kernel, so only the guards outside the VM count. What cannot be enforced from
// there is refused.
#pragma once

#include "plan/host/facts.h"
#include "plan/mount_tree.h"

namespace cordon::plan {

// Sets Plan::has_vm_root, and fits the limits to a machine's size. `plan.limits` must be set.
// Throws Unsupported.
void plan_vm_root(const policy::Policy& policy, const Facts& facts, Plan& plan);

// The directories that root's tools and the engine expect.
void add_vm_root_view(const Facts& facts, MountTree& tree);

}  // namespace cordon::plan
