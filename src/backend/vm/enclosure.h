// The namespace sandbox that QEMU runs in, and the plan's tree as each side has to build it.
#pragma once

#include "backend/vm/design.h"
#include "protocol/vm_init.h"

namespace cordon::vm {

// The workload's ids for the machine's kernel, and QEMU's own. Never those of root.
Owner machine_user(const Plan& plan);

// With QEMU's own files, `parts`, and an empty view.
Plan enclose(const Plan& plan, const Design& design, const std::vector<Mount>& parts);

// Puts the plan's tree into that view.
void add_view(const Plan& plan, Plan& enclosure);

std::vector<Step> steps_for(const Plan& plan);

}  // namespace cordon::vm
